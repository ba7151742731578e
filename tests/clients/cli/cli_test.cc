#include <map>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "clients/cli/table.h"
#include "tests/server/programs.h"
#include "tests/support/catch.h"

namespace shardplan::cli {
namespace {

using Json = nlohmann::json;

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;
};

// Runs a shell command in the examples folder, with the built programs on its path.
Outcome shell(const std::string& command) {
  const ScratchFolder folder;
  const std::string script =
      "cd '" SHARDPLAN_EXAMPLES "'; PATH='" SHARDPLAN_BIN "':$PATH; unset SHARDPLAN_SERVER; (" +
      command + ") </dev/null >" + folder.path("out") + " 2>" + folder.path("err");
  const int status = exit_status(std::system(script.c_str()));
  return {status, text_in(folder.path("out")), text_in(folder.path("err"))};
}

std::string output_of(const std::string& command) {
  const Outcome outcome = shell(command);
  CAPTURE(command, outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome.out;
}

Json json_of(const std::string& command) { return Json::parse(output_of(command + " --json")); }

std::string plan_mlp(const std::string& more = "") {
  return "shardplan plan mlp.graph.json --cluster h100:1x4 " + more;
}

TEST_CASE("a printed plan fits a screen") {
  const std::string report = output_of(GENERATE(
      "shardplan plan llama-3-8b.json --cluster h100:2x8 --global-batch 64 --seq-len 8192",
      "shardplan plan gpt2.json --cluster h100:6x8 --global-batch 96 --sample 5",
      "shardplan estimate llama-3-8b.json --cluster h100:8x8 --global-batch 64 --tp 2 --zero 3 "
      "--shard-degree 4 --sequence-parallel"));
  CAPTURE(report);
  const auto lines = split_text(report, '\n');
  CHECK(lines.size() <= 56);
  for (const std::string_view line : lines) CHECK(width_of(line) <= kScreenColumns);
  CHECK_THAT(report, mentions("Mesh") && mentions("Groups") && mentions("Predicted step"));
}

TEST_CASE("a printed plan shows where Megatron's collectives are, and no views") {
  const std::string report = output_of(
      "shardplan estimate llama-3-8b.json --cluster h100:1x4 --global-batch 8 --tp 4 | tr -s ' '");
  CHECK_THAT(report, mentions("one of 32 blocks alike") && mentions("8.03 B parameters"));
  CHECK_THAT(report, mentions("\n mlp.down_proj _,tp _,_,_/sum=tp\n"));
  CHECK_THAT(report, mentions("\n mlp.gate_proj tp,_ _,_,tp all-reduce tp\n"));
  CHECK_THAT(report, mentions("tp 1 x 4 devices inside a node {0, 1, 2, 3}"));
  CHECK_THAT(report, !mentions("_heads"));
}

TEST_CASE("a printed plan calls the axes of one role by its name") {
  const std::string report = output_of(
      "shardplan estimate mlp.graph.json --cluster h100:1x8 --tp 2 --zero 3 --shard-degree 2 | tr "
      "-s ' '");
  CHECK_THAT(report,
             mentions("; dp is replica.shard") && mentions(" down shard,tp dp,_,_/sum=tp\n"));
}

TEST_CASE("a printed pipeline has a few rows for its stages, and its bubble") {
  const std::string estimate =
      "shardplan estimate llama-3-8b.json --cluster h100:4x8 --global-batch 64 --recompute full ";
  const std::string plain = output_of(estimate + "--pp 2 | tr -s ' '");
  CHECK_THAT(plain, mentions("dp 16, pp 2") && mentions("pipeline bubble"));
  CHECK_THAT(plain, mentions("\n 0 0-15 17 16 full model.embed_tokens to model.layers.15\n"));
  CHECK_THAT(plain, mentions("\n 1 16-31 17 16 full model.layers.16 to "));
  const std::string deep = output_of(estimate + "--pp 4 --virtual-stages 8 | tr -s ' '");
  CHECK_THAT(deep, mentions("pp 4, virtual stages 8"));
  CHECK_THAT(deep, mentions("\n 1-30 0-31 1 1 full model.layers.1 to model.layers.30\n 31 24-31 "));
}

TEST_CASE("a printed plan shows where tokens go to their experts") {
  const std::string report = output_of(
      "shardplan estimate mixtral-8x7b.json --cluster h100:2x8 --global-batch 16 --seq-len 4096 "
      "--ep 8 | tr -s ' '");
  CHECK_THAT(report, mentions("dp 16, ep 8") && mentions(" dispatch ep dispatch ep\n"));
}

TEST_CASE("an estimate that does not fit says so, and succeeds") {
  const std::string command =
      "shardplan estimate llama-3-8b.json --cluster h100:1x1 --global-batch 1";
  CHECK_THAT(output_of(command), mentions("Does not fit"));
  CHECK(json_of(command)["estimate"]["fits"] == false);
}

TEST_CASE("a layout that Megatron cannot run is priced for it with a warning") {
  const std::string estimate =
      "shardplan estimate llama-3-8b.json --cluster h100:2x8 --global-batch 16 --runtime ";
  const Outcome shared_heads = shell(estimate + "megatron --tp 16");
  CHECK(shared_heads.status == 0);
  CHECK_THAT(shared_heads.err, mentions("megatron cannot express") && mentions("key-value head"));
  CHECK(shell(estimate + "megatron --tp 8").err.empty());
  CHECK(shell(estimate + "torch --tp 16").err.empty());
}

TEST_CASE("every flag reaches the plan") {
  const Json plan = json_of(
      "shardplan estimate gpt2.json --cluster h100:2x4 --global-batch 32 --seq-len 256 --dp 4 "
      "--tp 2 --cp 1 --ep 1 --pp 1 --virtual-stages 1 --micro-batch 2 --zero 1 --shard-degree 2 "
      "--sequence-parallel --recompute selective --runtime megatron --attention plain "
      "--precision fp16 --optimizer sgd --headroom 0.25 --memory-limit 70GiB "
      "--inter-node-gbps 100 --threads 1");
  CHECK(plan["degrees"] == R"({"dp": "4", "tp": "2", "cp": "1", "ep": "1", "pp": "1",
      "virtual_stages": "1", "micro_batch": "2", "shard_degree": "2", "zero": 1,
      "sequence_parallel": true, "recompute": "RECOMPUTE_SELECTIVE"})"_json);
  CHECK(plan["job"] == R"({"global_batch": "32", "runtime": "RUNTIME_MEGATRON",
      "optimizer": "OPTIMIZER_SGD", "attention": "ATTENTION_KERNEL_PLAIN", "precision": "float16",
      "memory_limit_bytes": "75161927680", "headroom": 0.25})"_json);
  CHECK(plan["sequence_length"] == "256");
  CHECK(plan["cluster"]["between_nodes"]["bandwidth"] == 12.5e9);
}

TEST_CASE("pins and seeds steer a search") {
  Json pinned = json_of(
      "shardplan plan --pin 'up.weight=_,tp' mlp.graph.json --cluster h100:1x4 --tp 4 "
      "--no-sequence-parallel");
  CHECK(pinned["degrees"]["sequence_parallel"] == false);
  std::map<std::string, Json> stored;
  for (Json& parameter : pinned["stages"][0]["parameters"]) {
    stored[parameter["tensor"]] = parameter["stored"];
  }
  CHECK(stored["up.weight"] == "_,tp");

  const auto sampled = [](const char* seed) { return json_of(plan_mlp(seed))["fingerprint"]; };
  CHECK(sampled("--sample 1") == sampled("--sample 1"));
  CHECK(sampled("--sample 1") != sampled("--sample 2"));
}

TEST_CASE("a model may come from a folder or from standard input") {
  const ScratchFolder folder;
  folder.write("config.json", "\xef\xbb\xbf" + text_in(example_path("gpt2.json")));
  const std::string job = " --cluster h100:1x2 --global-batch 4";
  const Json plan = json_of("shardplan estimate gpt2.json" + job);
  CHECK(json_of("shardplan estimate " + folder.path() + job) == plan);
  CHECK(json_of("cat gpt2.json | shardplan estimate -" + job) == plan);
}

TEST_CASE("warnings go to standard error") {
  const Outcome outcome = shell(
      "shardplan estimate gpt2.json --cluster h100:1x2 --global-batch 4 --seq-len 2048 --json");
  CHECK_THAT(outcome.err, mentions("warning") && mentions("2048"));
  CHECK(Json::accept(outcome.out));
}

TEST_CASE("a plan is saved whole or not at all") {
  const ScratchFolder folder;
  const std::string file = folder.write("plan.json", "the last plan");
  CHECK(shell(plan_mlp("--memory-limit 1MiB -o " + file)).status == 3);
  const Outcome full_disk = shell("trap '' XFSZ; ulimit -f 1; " + plan_mlp("-o " + file));
  CHECK_THAT(full_disk.err, mentions("cannot write " + file));
  CHECK(text_in(file) == "the last plan");

  const std::string printed = output_of(plan_mlp("--json -o " + file));
  CHECK(text_in(file) == printed);
  CHECK(output_of(plan_mlp("-o -")) == printed);
  CHECK(output_of("ls " + folder.path()) == "plan.json\n");
}

TEST_CASE("a server gives the same answer, and its absence is status 1") {
  const ScratchFolder folder;
  ServerProcess server("unix:" + folder.path("socket"));
  CHECK(json_of(plan_mlp("--server " + server.address())) == json_of(plan_mlp()));
  CHECK(server.end(SIGTERM) == 0);
  CHECK_THAT(server.output(), mentions("PlanWithProgress"));

  const Outcome outcome = shell("SHARDPLAN_SERVER=" + server.address() + " " + plan_mlp());
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, mentions("cannot reach the server at " + server.address()));
}

TEST_CASE("groups takes negative numbers, and prints for people or as JSON") {
  const std::string command =
      "shardplan groups --device-matrix 2,4 --tensor-map -1,0 --shape 64,32 "
      "--optimizer-shard-size -1";
  const Json answer = json_of(command + " --rank 5");
  CHECK(answer["shard_group"] == Json{1, 5});
  CHECK(answer["slice_shape"] == Json{"32", "8"});
  CHECK(answer["fully_split"] == false);
  CHECK_THAT(output_of(command + " --rank 5"), mentions("[32:64, 8:16]"));
  CHECK(json_of(command)["members"].size() == 8);
  CHECK_THAT(output_of("shardplan groups --mesh x=2,y=2 --devices 10,3,2,9 --along x"),
             mentions("10, 2") && mentions("3, 9"));
  CHECK_THAT(output_of("shardplan groups --mesh tp=2 --layout 3.tp --shape 12"),
             mentions("[2:4+6:8+10:12]"));
}

TEST_CASE("a printed plan shows halo exchanges, backward only for a gradient") {
  const std::string report = output_of(
      "shardplan plan convnet.graph.json --cluster h100:1x4 --tp 4 --pin 'stem=_,_,tp,_' "
      "--pin 'pool=_,_,tp,_' | tr -s ' '");
  CHECK_THAT(report, mentions(" _,_,tp,_ halo tp\n") && mentions(" _,_,tp,_ halo tp halo tp\n"));
}

TEST_CASE("operator takes every flag, and reports on one rank") {
  const std::string command =
      "shardplan operator MatMul --devices 6 --shapes '[[12,18],[10,18]]' "
      R"(--attrs '{"transpose_b": true}' --precision bf16 --cluster h100:2x4 )";
  const std::string report =
      output_of(command + "--strategy '[[1,3],[2,3]]' --out-strategy '[[3,2]]' --rank 3|tr -s ' '");
  CHECK_THAT(report, mentions("\ninput 0 [12, 18] _,d1 [2, 1] [12, 6] 2, 3\n"));
  CHECK_THAT(report, mentions("\nreduction reduce-scatter (sum) over 1, 3, 5\n"));
  CHECK_THAT(report, mentions("memory 324 B"));
  CHECK_THAT(output_of(command + "--limit 3"), mentions("3 of 16 valid strategies"));
  const Json padded = json_of(
      R"(shardplan operator Pad --devices 1 --shapes [[4,4]] --strategy [[1,1]] --attrs '{"paddings": [[1,2],[0,4]]}')");
  CHECK(padded["outputs"][0]["shape"] == Json{"7", "8"});
}

TEST_CASE("reshard takes every flag, and prints its steps") {
  CHECK_THAT(output_of("shardplan reshard --mesh x=3 --shape 6,9 --from x,_ --to _,x --rank 1 "
                       "--cluster h100:1x4 | tr -s ' '"),
             mentions("\nall-to-all x x,_ _,x [6, 9] [6, 3] 0, 1, 2\n") &&
                 mentions("peak 18 elements") && mentions("predicted"));
  const Json steps = json_of(
      "shardplan reshard --device-matrix 2,2 --devices 4,5,6,7 --shape 8,3 --from-map 1,-1 "
      "--to-device-matrix 2,1,2 --to-devices 7,6,5,4 --to-shape 24 --to-map 2 --precision fp16")
      ["steps"];
  REQUIRE(steps.size() == 2);
  CHECK(steps[0]["kind"] == "STEP_KIND_RESHAPE");
  CHECK(steps[1]["kind"] == "STEP_KIND_PERMUTE");
  CHECK(steps[1]["bytes"] == "24");
}

TEST_CASE("verify says what it ran, and lists the faults of an edited plan") {
  const ScratchFolder folder;
  Json plan = json_of(plan_mlp("--tp 2"));
  const std::string verify = "shardplan verify - --seed 7 <";
  CHECK_THAT(output_of(verify + folder.write("plan.json", plan.dump()) + " | tr -s ' '"),
             mentions("Checked 6 operators") && mentions("Simulated") && mentions("Result valid"));
  plan["groups"].erase(0);
  const Outcome outcome = shell(verify + folder.write("plan.json", plan.dump()) + " --json");
  const Json response = Json::parse(outcome.out);
  CHECK(outcome.status == 2);
  CHECK(response["valid"] == false);
  CHECK_THAT(outcome.err, mentions(response["faults"].at(0)));
}

TEST_CASE("solve reads a problem plain, gzipped or piped, and saves the contest's list") {
  const ScratchFolder folder;
  const std::string solve = "shardplan solve attention.problem.json";
  const Json answer = json_of(solve + " -o " + folder.path("list"));
  CHECK(answer["strategies"] == Json{0, 2, 2, 1});
  CHECK(answer["cost"] == "69");
  CHECK(answer["optimal"] == true);
  CHECK(text_in(folder.path("list")) == "[0, 2, 2, 1]\n");
  CHECK(output_of(solve + " -o -") == "[0, 2, 2, 1]\n");
  CHECK(json_of("gzip <attention.problem.json | shardplan solve -") == answer);
  CHECK_THAT(output_of(solve + " --time-limit 60 --work 1000000000 --gap 0 --seed 3 --searches 1 "
                               "--threads 1 | tr -s ' '"),
             mentions("Cost 69, proven optimal\n") && mentions("Peak usage 76 of 100\n"));
}

TEST_CASE("solve warns of forbidden entries, and gives status 3 when memory is short") {
  const Outcome forbidden = shell(
      "sed 's/\\[0, 0\\]/[1000000000000000000, 1000000000000000000]/' attention.problem.json | "
      "shardplan solve -");
  CHECK(forbidden.status == 0);
  CHECK_THAT(forbidden.err, mentions("warning") && mentions("1 forbidden entry"));
  const Outcome short_of_memory =
      shell("sed 's/: 100,/: 75,/' attention.problem.json | shardplan solve -");
  CHECK(short_of_memory.status == 3);
  CHECK_THAT(short_of_memory.err, mentions("75") && mentions("76"));
}

TEST_CASE("plan writes a problem that solve reads, and the plan is none the different") {
  const ScratchFolder folder;
  const bool gzipped = GENERATE(false, true);
  const std::string file = folder.path(gzipped ? "problem.json.gz" : "problem.json");
  const Json plan = json_of(plan_mlp("--write-problem " + file));
  CHECK(plan == json_of(plan_mlp()));
  CHECK(shell("gzip -t " + file).status == (gzipped ? 0 : 1));
  CHECK(json_of("shardplan solve " + file)["cost"] == plan["proof"]["cost"]);
  CHECK_THAT(output_of(plan_mlp()), mentions("Proven gap 0% in the additive cost, on this mesh"));
  CHECK_THAT(output_of(plan_mlp("--write-problem - | shardplan solve -")), mentions("optimal"));
}

TEST_CASE("a percentage is 0 only for nothing") {
  CHECK(percent_text(0) == "0%");
  CHECK(percent_text(0.123) == "12%");
  CHECK(percent_text(3.14e-8) == "0.0000031%");
}

TEST_CASE("bad input is status 2, and names its cause") {
  const auto [command, cause] = GENERATE(table<std::string, std::string>({
      {"shardplan", "give a command"},
      {"shardplan paln", "paln"},
      {"shardplan plan gpt2.json", "--cluster"},
      {"shardplan plan absent.json --cluster h100:1x4", "cannot read absent.json"},
      {"shardplan plan gpt2.json --cluster h100:1x4", "--global-batch"},
      {"shardplan plan gpt2.json --cluster absent.json", "cannot read absent.json"},
      {"shardplan plan gpt2.json --cluster h1000:1x4", "h1000"},
      {"echo '{' | shardplan plan - --cluster h100:1x4", "standard input: line"},
      {plan_mlp("--tp two"), "--tp takes whole numbers"},
      {plan_mlp("--tp 99999999999999999999"), "out of range"},
      {plan_mlp("--tp 3"), "tp"},
      {plan_mlp("--global-batch 0"), "--global-batch"},
      {plan_mlp("--seq-len 64"), "--seq-len"},
      {plan_mlp("--recompute ful"), "did you mean \"full\""},
      {plan_mlp("--memory-limit lots"), "--memory-limit"},
      {plan_mlp("--pin up.weight"), "GLOB=LAYOUT"},
      {plan_mlp("--server nowhere"), "HOST:PORT"},
      {plan_mlp("-o absent/plan.json"), "cannot write absent/plan.json"},
      {plan_mlp("--sample 1 --write-problem -"), "--write-problem"},
      {plan_mlp("-o - --write-problem -"), "cannot both"},
      {"shardplan solve gpt2.json", "gpt2.json: the file lacks the key \"problem\""},
      {"head -n 9 attention.problem.json | shardplan solve -", "standard input: line 10"},
      {"gzip <attention.problem.json | head -c 99 | shardplan solve -", "cut short at byte 99"},
      {"sed 's/9, 0, 9/9, 0/' attention.problem.json | shardplan solve -",
       "input: edge 0 has 5 costs"},
      {"sed 's/2, 3]]/2, 4]]/' attention.problem.json | shardplan solve -", "edge 2 joins node 4"},
      {"shardplan solve attention.problem.json --time-limit -1", "--time-limit"},
      {"shardplan operator ReLU --devices 2 --shapes [4]", "--shapes"},
      {"shardplan operator ReLU --devices 2 --shapes [[4]] --attrs [1]", "--attrs"},
      {"shardplan operator ReLU --devices 2 --shapes [[4]] --strategy [[3]]", "3 ways"},
      {"shardplan operator ReLU --devices 2 --shapes [[4]] --strategy [[2]] --rank 2",
       "ranks are 0 to 1"},
      {"shardplan reshard --mesh x=2 --from x --to _", "--shape"},
      {"shardplan reshard --mesh x=2 --shape 4 --from x --to y", "target: layout"},
      {"shardplan verify mlp.graph.json", "mlp.graph.json: this is not a plan"},
      {"shardplan groups --device-matrix 2,4 --rank 8 --along 0", "8"},
      {"shardplan groups --device-matrix 2,,4 --along 0", "--device-matrix"},
      {"shardplan groups --device-matrix 2 --along 0 --tensor-map 0", "excludes"},
  }));
  CAPTURE(command);
  const Outcome outcome = shell(command);
  CHECK(outcome.status == 2);
  CHECK(outcome.out.empty());
  CHECK_THAT(outcome.err, mentions(cause));
}

TEST_CASE("a user's text cannot control the terminal") {
  const ScratchFolder folder;
  Json graph = Json::parse(text_in(example_path("mlp.graph.json")));
  graph["name"] = "模型\x1b[2J\n";
  const std::string file = folder.write("graph.json", graph.dump());
  CHECK_THAT(output_of("shardplan estimate --cluster h100:1x1 " + file),
             mentions(R"(模型\x1b[2J\n)"));
  CHECK_THAT(shell("shardplan plan --cluster h100:1x1 'a\x1b\xff\"b'").err,
             mentions(R"(a\x1b\xff"b)"));
}

TEST_CASE("help has examples, and the version a number") {
  const std::string command =
      GENERATE("plan", "estimate", "verify", "solve", "groups", "operator", "reshard");
  CHECK_THAT(output_of("shardplan " + command + " --help"), mentions("\n  shardplan " + command));
  CHECK_THAT(output_of("shardplan --version"), mentions("shardplan 0."));
}

TEST_CASE("a table cuts its widest column, between code points") {
  CHECK(table_text({{"ééééééé", "", "b"}, {"a", "", "cc"}}, {.indent = 1, .width = 9}) ==
        " ééé…  b\n a     cc\n");
}

}  // namespace
}  // namespace shardplan::cli
