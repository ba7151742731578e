// Declaring a command and its flags.
#pragma once

#include <charconv>

#include <CLI/CLI.hpp>

#include "base/errors.h"
#include "base/text.h"
#include "clients/cli/commands.h"

namespace shardplan::cli {

// CLI11's own conversions read 010 as 8, and let a number that is too large pass.
template <typename Number>
void parse_value(std::string_view flag, std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc::result_out_of_range) refuse("{}: {} is out of range", flag, text);
  if (error != std::errc() || end != text.data() + text.size()) {
    refuse("{} takes {}, not {}", flag, std::is_integral_v<Number> ? "whole numbers" : "a number",
           in_quotes(text));
  }
}

template <typename Number>
void parse_value(std::string_view flag, std::string_view text, std::vector<Number>& numbers) {
  for (const auto item : split_text(text, ',')) parse_value(flag, item, numbers.emplace_back());
}

inline void parse_value(std::string_view /*flag*/, std::string_view text, std::string& value) {
  value = text;
}

// The flags under one heading of a command's help.
struct Section {
  CLI::App& command;
  std::string heading;

  template <typename Value>
  CLI::Option* add(const std::string& flag, const std::string& kind, std::optional<Value>& value,
                   const std::string& help) const {
    const auto store = [flag, &value](const CLI::results_t& texts) {
      parse_value(flag, texts.front(), value.emplace());
      return true;
    };
    return command.add_option(flag, CLI::callback_t(store), help)->type_name(kind)->group(heading);
  }

  CLI::Option* add_repeatable(const std::string& flag, const std::string& kind,
                              std::vector<std::string>& values, const std::string& help) const {
    return command.add_option(flag, values, help + "; repeatable")
        ->type_name(kind)
        ->allow_extra_args(false)
        ->group(heading);
  }
};

// With the flags that every command has.
inline CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help,
                             CommonOptions& common) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_flag("--json", common.json, "Print the response as JSON");
  const Section server{command, "Server"};
  const auto add_setting = [&](const std::string& flag, const std::string& kind, std::string& value,
                               const std::string& variable, const std::string& meaning) {
    command.add_option(flag, value, meaning)
        ->type_name(kind)
        ->envname(variable)
        ->group(server.heading);
  };
  TlsFiles& tls = common.server.tls;
  add_setting("--server", "ADDRESS", common.server.address, "SHARDPLAN_SERVER",
              "Ask this server, not one in this process");
  server.add("--wait", "SECONDS", common.server.wait_seconds,
             "Try again while it is away or busy (0)");
  server.add("--timeout", "SECONDS", common.server.timeout_seconds, "Give up on the answer");
  add_setting("--tls-ca", "FILE", tls.authority, "SHARDPLAN_TLS_CA",
              "Use TLS, and trust what this has signed");
  add_setting("--tls-cert", "FILE", tls.certificate, "SHARDPLAN_TLS_CERT",
              "Show the server this certificate");
  add_setting("--tls-key", "FILE", tls.key, "SHARDPLAN_TLS_KEY", "Its key");
  return command;
}

inline void add_plan_argument(CLI::App& command, const std::string& name, std::string& path) {
  command.add_option(name, path, "A file that `plan -o` saved, or -")->type_name("")->required();
}

// MODEL and how it is trained, but not the cluster.
void add_job_flags(CLI::App& command, PlanOptions& options);
void add_pin_flags(CLI::App& command, PinOptions& options);

// Each adds commands that run as soon as the command line is parsed.
void add_planning_commands(CLI::App& app, CommonOptions& common);
void add_size(CLI::App& app, CommonOptions& common);
void add_explain(CLI::App& app, CommonOptions& common);
void add_saved_plan_commands(CLI::App& app, CommonOptions& common);
void add_calibrate(CLI::App& app, CommonOptions& common);
void add_solve(CLI::App& app, CommonOptions& common);
void add_placement_commands(CLI::App& app, CommonOptions& common);
void add_query_commands(CLI::App& app, CommonOptions& common);

}  // namespace shardplan::cli
