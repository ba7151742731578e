#include "server/program/settings.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <functional>

#include <CLI/CLI.hpp>

#include "base/errors.h"
#include "base/text.h"
#include "base/within.h"
#include "server/flag_errors.h"

namespace shardplan {
namespace {

constexpr int kMaxWorkers = 1024;
constexpr int kMaxQueue = 100'000;
constexpr int kMaxDrainSeconds = 3600;

struct Flag {
  std::string name;
  std::string kind;
  std::string help;
  std::function<void(const std::string&)> store;
};

std::string variable_for(const Flag& flag) {
  std::string name = "SHARDPLAN_SERVER_" + flag.name;
  std::ranges::transform(name, name.begin(), [](char letter) {
    return letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  });
  return name;
}

auto number_into(int& number, int most) {
  return [&number, most](const std::string& text) {
    const int64_t value = parse_integer(text).value_or(-1);
    if (value < 0 || value > most)
      refuse("give a whole number from 0 to {}, not {}", most, in_quotes(text));
    number = static_cast<int>(value);
  };
}

auto text_into(std::string& value) {
  return [&value](const std::string& text) {
    if (text.empty()) refuse("give a value, or leave the flag out");  // or TLS could be off unseen
    value = text;
  };
}

int64_t size_in(const std::string& text) {
  const std::optional<int64_t> bytes = parse_bytes(text);
  if (!bytes) refuse("give a size such as 256MiB, not {}", in_quotes(text));
  return *bytes;
}

LogFormat log_format_in(const std::string& text) {
  const std::array<std::string, 2> names = {"plain", "json"};
  const std::string name = lower_case(text);
  if (std::ranges::find(names, name) == names.end())
    refuse("there is no format {}; {}", in_quotes(text), suggestion(name, names));
  return name == "json" ? LogFormat::kJson : LogFormat::kPlain;
}

std::vector<Flag> flags_for(ProgramSettings& settings, TlsFiles& tls) {
  ServerOptions& server = settings.server;
  const auto store_addresses = [&](const std::string& text) {
    const std::vector<std::string_view> addresses = split_text(text, ',');
    if (addresses.empty()) refuse("give HOST:PORT or unix:PATH");
    server.listen.assign(addresses.begin(), addresses.end());
  };
  return {{"listen", "ADDRESSES", "HOST:PORT or unix:PATH, with commas between (127.0.0.1:50051)",
           store_addresses},
          {"workers", "N", "Searches at once; by default one per core",
           number_into(server.workers, kMaxWorkers)},
          {"queue", "N", "Searches that may wait; more are refused (64)",
           number_into(server.queue, kMaxQueue)},
          {"cache-size", "SIZE", "Memory for past answers; 0 keeps none (256MiB)",
           [&](const std::string& text) { server.cache_bytes = size_in(text); }},
          {"drain-seconds", "N", "How long SIGTERM waits for calls (25)",
           number_into(settings.drain_seconds, kMaxDrainSeconds)},
          {"metrics", "HOST:PORT", "Serve Prometheus metrics here, at /metrics",
           text_into(settings.metrics)},
          {"log-format", "NAME", "plain (default) or json",
           [&](const std::string& text) { settings.log_format = log_format_in(text); }},
          {"tls-cert", "FILE", "Use TLS on TCP, with this certificate", text_into(tls.certificate)},
          {"tls-key", "FILE", "And this key", text_into(tls.key)},
          {"tls-client-ca", "FILE", "Accept only clients whose certificates it has signed",
           text_into(tls.authority)}};
}

}  // namespace

std::optional<ProgramSettings> read_settings(int argc, char** argv, const std::string& version) {
  ProgramSettings settings{.server = {.listen = {std::string(kDefaultAddress)}}};
  TlsFiles tls;
  const std::vector<Flag> flags = flags_for(settings, tls);

  CLI::App app("Serves the gRPC package shardplan.v1, with health checks and reflection.",
               "shardplan-server");
  app.set_version_flag("--version", "shardplan-server " + version);
  for (const Flag& flag : flags)
    app.add_option("--" + flag.name)->description(flag.help)->type_name(flag.kind);
  app.footer(
      R"(Each flag may also be set in the environment: --cache-size as SHARDPLAN_SERVER_CACHE_SIZE.

Examples:
  shardplan-server --listen unix:/run/shardplan/socket --log-format json --metrics 127.0.0.1:9464
  shardplan-server --listen 0.0.0.0:50051 --tls-cert server.crt --tls-key server.key --tls-client-ca ca.crt)");
  if (!parse_command_line(app, argc, argv)) return std::nullopt;

  // CLI11 can read the environment too, but would not say that a bad value came from there.
  for (const Flag& flag : flags) {
    const CLI::results_t& given = app.get_option("--" + flag.name)->results();
    const char* variable = std::getenv(variable_for(flag).c_str());
    if (!given.empty()) {
      within("--" + flag.name, [&] { flag.store(given.back()); });
    } else if (variable != nullptr && *variable != '\0') {
      within(variable_for(flag), [&] { flag.store(variable); });
    }
  }
  settings.server.tls = read_tls(tls);
  return settings;
}

}  // namespace shardplan
