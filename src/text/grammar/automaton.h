#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <tuple>
#include <vector>

#include "text/grammar/grammar.h"

namespace minnow::text::grammar {

using StateId = int32_t;

/// Reads bytes by a grammar. A state is a list of parse stacks; states and the moves between them
/// are worked out when first needed and then kept, so that a byte mostly costs one look-up.
class Automaton {
 public:
  static constexpr StateId kDead = 0;  // Every other state can reach acceptance.
  static constexpr StateId kStart = 1;

  /// The grammar is finished, and matches something.
  explicit Automaton(std::shared_ptr<const Grammar> grammar);

  [[nodiscard]] StateId step(StateId state, uint8_t byte) {
    const StateId known = moves_[state * classes_ + class_of_[byte]];
    return known >= 0 ? known : find_move(state, byte);
  }
  [[nodiscard]] StateId step(StateId state, std::string_view bytes);

  [[nodiscard]] bool accepts(StateId state) const { return states_[state].accepts; }
  /// Whether the byte just read began an array whose items must differ.
  [[nodiscard]] bool opens_set(StateId state) const { return states_[state].opens_set; }
  /// Whether any white space that may come next could be left out.
  [[nodiscard]] bool blanks_are_padding(StateId state) const { return !states_[state].reads_blank; }
  /// Whether nothing but padding may follow.
  [[nodiscard]] bool is_over(StateId state) const { return !states_[state].reads_text; }

  /// This automaton's name for a state of another that has the same grammar.
  [[nodiscard]] StateId adopt(const Automaton& other, StateId state);

  /// Roughly, the memory that it holds.
  [[nodiscard]] size_t bytes() const;

 private:
  using StackId = int32_t;
  static constexpr StackId kBottom = -1;

  /// What remains to be read: a rule, which has been repeated `done` times, then the stack below.
  /// For a rule of members, `done` is the index of a Progress.
  struct Frame {
    RuleId rule;
    int32_t done;
    StackId below;

    auto operator<=>(const Frame&) const = default;
  };
  /// Through a rule of members.
  struct Progress {
    std::vector<bool> written;  // For each part; empty before the first member.
    int32_t repeats = 0;        // Of repeatable parts; counted only if there is a maximum.
    bool separated = false;     // So that a member must come next.

    bool operator<(const Progress& other) const {
      return std::tie(repeats, separated, written) <
             std::tie(other.repeats, other.separated, other.written);
    }
  };
  struct Expectation {
    ByteSpan bytes;
    StackId then;
  };
  struct State {
    const std::vector<StackId>* stacks;
    std::vector<Expectation> expects;
    bool accepts = false;
    bool opens_set = false;
    bool reads_text = false;   // Some byte that is not padding.
    bool reads_blank = false;  // Some white space that is not padding.
  };

  StateId find_move(StateId state, uint8_t byte);
  StateId state_of(std::vector<StackId> stacks);
  void expand(State& state);
  /// Adds what may come next to `pending`. Returns whether the members may end here.
  bool expand_members(Frame top, std::vector<Frame>& pending);
  StackId stack_of(Frame frame);
  int32_t index_of(Progress progress);

  std::shared_ptr<const Grammar> grammar_;
  std::array<uint8_t, 256> class_of_{};  // No rule tells two bytes of one class apart.
  size_t classes_ = 0;
  std::vector<StateId> moves_;  // [state, class]; negative until known.
  std::vector<State> states_;
  std::map<std::vector<StackId>, StateId> state_ids_;
  std::vector<Frame> stacks_;
  std::map<Frame, StackId> stack_ids_;
  std::vector<const Progress*> progress_;  // The first is that of no members.
  std::map<Progress, int32_t> progress_ids_;
  size_t progress_bytes_ = 0;
  size_t expectations_ = 0;
};

}  // namespace minnow::text::grammar
