// The linear relaxation: messages and memory prices that settle together, a step at a time.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "planner/solver/wide/messages.h"
#include "planner/solver/wide/price_step.h"
#include "planner/solver/wide/tariff.h"

namespace shardplan::solver {

struct Ban {
  int variable = 0;
  int option = 0;
};

// All that a relaxer needs to go on where another stopped.
struct Dual {
  Tariff tariff;
  std::vector<float> from_later;
  double stake = 1;  // about how much of the cost depends on the choices
};

struct Pace {
  double temperature = 0;  // in stake per variable
  double price_rate = 0;   // the share of a full step of prices
  double momentum = 0;     // of messages
};

class Relaxer {
 public:
  Relaxer(const Network& network, Dual start, std::span<const Ban> bans = {});

  // One exchange of messages, then one step of prices. Returns an estimate of the bound.
  double step(const Pace& pace, Budget& budget);

  // Starts to watch points that the expected usage overfills.
  enum IdlePoints : uint8_t { kKeepIdle, kForgetIdle };
  void review_points(IdlePoints idle, Budget& budget);

  void set_prices(std::vector<double> prices);
  void raise_stake(double bound);

  // A proven bound for choices that avoid the bans. No variable may have been fixed.
  Cost prove(Budget& budget);

  const Network& network() const { return *network_; }
  Messages& messages() { return messages_; }
  const Messages& messages() const { return messages_; }
  const Tariff& tariff() const { return tariff_; }
  Dual dual() const { return {tariff_, messages_.from_later(), stake_}; }
  std::span<const uint8_t> banned(int variable) const {
    return network_->vertices[variable].row_of(banned_);
  }

 private:
  void charge_memory(Budget& budget);

  const Network* network_;
  Messages messages_;
  Tariff tariff_;
  std::vector<uint8_t> banned_;  // flat
  double stake_;
  Gain gain_;
  bool is_charged_ = false;  // the messages' costs follow the tariff
};

}  // namespace shardplan::solver
