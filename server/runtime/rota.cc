#include "server/runtime/rota.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace tensord::runtime {

void Rota::AdvanceTo(Clock::time_point now) {
  const std::chrono::duration<double> passed = now - std::exchange(now_, now);
  if (streams_ == 0) return;
  for (auto& [tenant, party] : parties_) {
    party.time += passed.count() * std::ssize(party.legs_by_stream) / streams_ / party.weight;
  }
}

Rota::Company Rota::BusyParties() const {
  Company company;
  for (const auto& [tenant, party] : parties_) {
    if (IsBusy(party)) company = {company.size + 1, std::min(company.least_time, party.time)};
  }
  return company;
}

// Idleness earns nothing, and when all are idle, nobody owes anything.
void Rota::Add(Leg& leg) {
  const Company company = BusyParties();
  if (company.size == 0) parties_.clear();
  Party& party = parties_[&leg.tenant];
  if (company.size > 0) party.time = std::max(party.time, company.least_time);
  party.weight = leg.tenant.terms().weight;
  party.line.push_back(&leg);
  ++waiting_;
}

Rota::Leg* Rota::Next() const {
  const Company company = BusyParties();
  for (const auto& [tenant, party] : parties_) {
    if (party.line.empty()) continue;
    const double lead = (party.time - company.least_time) * party.weight;
    if (company.size == 1 || (party.legs < kMostLegs && lead <= kMostLead.count())) {
      return party.line.front();
    }
  }
  return nullptr;
}

void Rota::Start(Leg& leg) {
  Party& party = parties_[&leg.tenant];
  party.line.erase(std::ranges::find(party.line, &leg));
  --waiting_;
  leg.start = now_;
  ++party.legs;
  if (party.legs_by_stream[leg.stream]++ == 0) ++streams_;
}

void Rota::Remove(Leg& leg) {
  if (!leg.start) Start(leg);
  Party& party = parties_[&leg.tenant];
  --party.legs;
  if (--party.legs_by_stream[leg.stream] == 0) {
    party.legs_by_stream.erase(leg.stream);
    --streams_;
  }
  party.grace_end =
      std::max(party.grace_end, now_ + std::min((now_ - *leg.start) / 4, kLongestGrace));
}

}  // namespace tensord::runtime
