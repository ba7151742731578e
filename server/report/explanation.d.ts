// The fields of explain.proto's Explanation that the page reads, for the type checker.

interface Explanation {
  plan: PlanSummary;
  traffic: AxisTraffic[];
  positions: { stages: number[]; peakMemoryBytes: number }[];
  blocks: ExplainedBlock[];
  runnersUp: RunnerUp[];
  timeline?: Timeline;
  warnings: string[];
}

interface PlanSummary {
  fingerprint: string;
  model: string;
  parameterCount: number;
  sequenceLength: number;
  job: { globalBatch: number; runtime: string };
  cluster: { device: { name: string }; nodes: number; devicesPerNode: number };
  deviceMatrix: { axes: { name: string; size: number }[]; devices: number[] };
  roles: { name: string; axes: string[] }[];
  degrees: Degrees;
  classic: boolean;
  microBatches: number;
  estimate: Estimate;
}

interface Degrees {
  dp: number;
  tp: number;
  cp: number;
  ep: number;
  pp: number;
  virtualStages: number;
  microBatch: number;
  shardDegree: number;
  zero?: number;
  sequenceParallel: boolean;
  recompute: string;
}

interface Estimate {
  stepSeconds: number;
  peakMemoryBytes: number;
  memoryLimitBytes: number;
  fits: boolean;
  mfu: number;
  time: Record<string, number>;
}

interface RunnerUp {
  degrees: Degrees;
  classic: boolean;
  estimate: Estimate;
}

interface AxisTraffic {
  axes: string[];
  betweenNodes: boolean;
  activationSeconds: number;
  parameterSeconds: number;
  hiddenSeconds: number;
  bytes: number;
}

interface ExplainedBlock {
  name: string;
  repeats: number;
  stages: number[];
  operators: ExplainedOperator[];
  collectives: ExplainedCollective[];
}

interface ExplainedOperator {
  name: string;
  kind: string;
  inputs: ExplainedTensor[];
  outputs: ExplainedTensor[];
  forwardSeconds: number;
  backwardSeconds: number;
}

interface ExplainedTensor {
  name: string;
  kind: string;
  shape: number[];
  dtype: string;
  layout: string;
  stored?: string;
}

interface ExplainedCollective {
  tensor: string;
  op: string;
  inPass: string;
  step: { kind: string; axes: string[]; fromLayout: string; toLayout: string; bytes: number };
  cause: string;
  overlaps: boolean;
  recomputed: boolean;
  count: number;
  seconds: number;
}

interface Timeline {
  tracks: Track[];
  seconds: number;
  skippedMicroBatches: number;
}

interface Track {
  turns: Turn[];
  held: Held[];
  optimizerBeginSeconds: number;
  optimizerEndSeconds: number;
}

interface Turn {
  stage: number;
  microBatchIndex: number;
  inPass: string;
  beginSeconds: number;
  endSeconds: number;
  leadSeconds: number;
  trailSeconds: number;
}

interface Held {
  seconds: number;
  memory: Record<string, number>;
}

// TypeScript 4.8 does not know it yet.
interface CanvasPath {
  roundRect(x: number, y: number, width: number, height: number, radius: number): void;
}
