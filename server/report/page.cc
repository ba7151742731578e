#include "server/report/page.h"

#include <array>
#include <stdexcept>
#include <string_view>

#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "report_files.h"

namespace shardplan {
namespace {

// How a Content-Security-Policy names one inline script or style.
std::string policy_hash(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  EVP_Digest(text.data(), text.size(), digest.data(), nullptr, EVP_sha256(), nullptr);
  std::array<unsigned char, size_t{2} * SHA256_DIGEST_LENGTH> base64{};
  const int length = EVP_EncodeBlock(base64.data(), digest.data(), SHA256_DIGEST_LENGTH);
  return fmt::format("'sha256-{}'", std::string(base64.begin(), base64.begin() + length));
}

// Only a "<" can end a script element or open a comment in it, so none is left.
std::string inert_json(const v1::Explanation& explanation) {
  google::protobuf::util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(explanation, &json, options);
  if (!status.ok()) throw std::runtime_error(status.ToString());
  std::string inert;
  inert.reserve(json.size());
  for (const char letter : json) {
    inert += letter == '<' ? "\\u003c" : std::string_view(&letter, 1);
  }
  return inert;
}

}  // namespace

std::string report_page(const v1::Explanation& explanation) {
  return fmt::format(fmt::runtime(kReportHtml), fmt::arg("style", kReportStyle),
                     fmt::arg("style_hash", policy_hash(kReportStyle)),
                     fmt::arg("script", kReportScript),
                     fmt::arg("script_hash", policy_hash(kReportScript)),
                     fmt::arg("explanation", inert_json(explanation)));
}

}  // namespace shardplan
