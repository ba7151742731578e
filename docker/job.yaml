# Trains on two nodes of eight GPUs, with the planner as a sidecar. Needs Kubernetes 1.29 or later.
# Replace the two images, and train.py, with your own.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None  # gives each pod a name in DNS, such as train-0.train
  publishNotReadyAddresses: true
  selector:
    batch.kubernetes.io/job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      automountServiceAccountToken: false
      # One user for both containers, so that the trainer may open the planner's socket.
      # The planner runs as any; choose one that the training image knows.
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile:
          type: RuntimeDefault

      initContainers:
        - name: planner
          image: shardplan:0.1.0
          restartPolicy: Always  # a sidecar: ready before the trainer starts, stopped after it ends
          env:
            - name: SHARDPLAN_SERVER_LISTEN
              value: unix:/run/shardplan/socket
            - name: SHARDPLAN_SERVER  # for the probes
              value: unix:/run/shardplan/socket
            - name: SHARDPLAN_SERVER_METRICS
              value: 0.0.0.0:9464
            - name: SHARDPLAN_SERVER_LOG_FORMAT
              value: json
          ports:
            - name: metrics
              containerPort: 9464
          startupProbe:
            exec:
              command: [shardplan, health]
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            exec:
              command: [shardplan, health]
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: 500m
              memory: 2Gi
            limits:
              cpu: "4"
              memory: 2Gi
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: planner-socket
              mountPath: /run/shardplan

      containers:
        - name: trainer
          image: trainer:1  # has shardplan[torch] and train.py
          command:
            - torchrun
            - --nnodes=2
            - --nproc-per-node=8
            - --node-rank=$(NODE_RANK)
            - --master-addr=train-0.train
            - --master-port=29500
            - train.py
          env:
            - name: NODE_RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: SHARDPLAN_SERVER
              value: unix:/run/shardplan/socket
          resources:
            limits:
              nvidia.com/gpu: 8
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: planner-socket
              mountPath: /run/shardplan
            - name: shared-memory
              mountPath: /dev/shm

      volumes:
        - name: planner-socket
          emptyDir:
            medium: Memory
            sizeLimit: 1Mi
        - name: shared-memory  # NCCL and data loaders outgrow the default of 64 MiB
          emptyDir:
            medium: Memory
