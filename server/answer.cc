#include "server/answer.h"

#include "base/errors.h"
#include "server/rank_views.h"

namespace shardplan {
namespace {

// A status travels percent-encoded in metadata, of which clients accept 8 KiB.
constexpr size_t kLongestStatusMessage = 2000;

Answer failure(grpc::StatusCode code, const std::exception& error) {
  std::string message = error.what();
  if (message.size() > kLongestStatusMessage) {
    message.resize(kLongestStatusMessage);
    message += "...";
  }
  return {.status = {code, message},
          .is_repeatable = code == grpc::INVALID_ARGUMENT || code == grpc::FAILED_PRECONDITION};
}

}  // namespace

Answer answer_or_failure(const std::function<Answer()>& work) {
  try {
    return work();
  } catch (const BadInput& error) {
    return failure(grpc::INVALID_ARGUMENT, error);
  } catch (const NoSolution& error) {
    return failure(grpc::FAILED_PRECONDITION, error);
  } catch (const Cancelled& error) {
    return failure(grpc::CANCELLED, error);
  } catch (const std::bad_alloc& error) {
    return failure(grpc::RESOURCE_EXHAUSTED, error);
  } catch (const std::exception& error) {
    return failure(grpc::INTERNAL, error);
  }
}

size_t size_of(const Answer& answer) {
  return sizeof(Answer) + answer.status.error_message().size() + size_of(answer.response) +
         (answer.views ? answer.views->size() : 0);
}

}  // namespace shardplan
