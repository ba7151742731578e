// A CSV of embedding tables, placed on a small cluster with parameter servers.
#include "server/placing.h"
#include "tests/fuzz/target.h"
#include "tests/support/examples.h"

namespace shardplan::fuzz {
namespace {

std::vector<std::string> table_file_seeds() {
  return {example_text("tables.csv"),
          "name;rows;dim;pooling_factor;features;output;precision;sharding;tier;shards\n"
          "a;1000;16;2,5;2;sequence;fp16;row-wise;host;2\nb;9;8;1;;;;;server;\n"};
}

void check_table_file(const std::string& input) {
  v1::PlaceRequest request;
  request.mutable_file()->set_content(input);
  request.mutable_cluster()->mutable_file()->set_content(
      R"({"device": {"preset": "h100"}, "nodes": 2, "devices_per_node": 2,
          "parameter_servers": {"count": 2, "memory": "1 TiB"}})");
  request.set_global_batch(1024);
  request.set_threads(1);
  briefly([&](const std::stop_token& stop) {
    const v1::PlaceResponse found = answer_place(request, stop);
    expect(found.fits(), "the placement fits");
    *request.mutable_given() = found.tables();
    must_accept([&] {
      expect(answer_place(request, stop).SerializeAsString() == found.SerializeAsString(),
             "given back, the placement has the same price");
    });
  });
}

}  // namespace

Target table_file_target() { return {"table_file", table_file_seeds, check_table_file}; }

}  // namespace shardplan::fuzz
