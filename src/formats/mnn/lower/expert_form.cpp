// Reads an expert's activation off its dataflow. For one matrix that is cut in halves of 64,
//
//   y = Linear(x);  Linear(Slice(y, 64) * silu(Slice(y, 0)))
//
// gives the terms Columns{start 0}, Unary{silu, 0}, Columns{start 64} and Binary{mul, 2, 1}.

#include "formats/mnn/lower/expert_form.h"

#include <algorithm>
#include <map>

namespace minnow::mnn {
namespace {

// It visits nodes in order, and notes what each value is. One that fits nowhere is left unknown,
// and so is all that is computed from it.
class ExpertReader {
 public:
  ExpertReader(const Graph& graph, ValueId x, ValueId result)
      : graph_(graph),
        x_(graph.underlying(x)),
        width_(graph.values[x].shape.back()),
        result_(graph.underlying(result)) {}

  std::optional<ExpertForm> read(std::span<const Node> nodes) {
    bool found = false;
    for (const Node& node : nodes) {
      if (const auto* linear = node.as<op::Linear>()) {
        const Matrix& weight = *linear->parts[0].weight;
        if (node.outputs[0] == result_) {
          found = read_outer(node, weight);
        } else {
          read_inner(node, weight);
        }
        ++form_.matrices;
      } else if (const auto* slice = node.as<op::Slice>()) {
        read_slice(node, *slice);
      } else {
        read_function(node);
      }
    }
    return found ? std::optional(std::move(form_)) : std::nullopt;
  }

 private:
  // A value that has `count` of an inner matrix's outputs for each row.
  struct View {
    term::Columns columns;
    int64_t count = 0;
  };

  void read_inner(const Node& node, const Matrix& weight) {
    if (graph_.underlying(node.inputs[0]) != x_ || width_ != weight.columns) return;
    views_[node.outputs[0]] = {{.part = static_cast<int>(form_.inner.size())}, weight.rows};
    form_.inner.push_back(form_.matrices);
  }

  bool read_outer(const Node& node, const Matrix& weight) {
    const std::optional<int> last = term_of(node.inputs[0]);
    if (!last || *last >= op::Experts::kMaxTerms || counts_.empty()) return false;
    form_.activation.resize(*last + 1);
    form_.outer = form_.matrices;
    return width_ == weight.rows &&
           std::ranges::all_of(counts_, [&](int64_t count) { return count == weight.columns; });
  }

  void read_slice(const Node& node, const op::Slice& slice) {
    const auto whole = views_.find(graph_.underlying(node.inputs[0]));
    if (whole == views_.end()) return;
    const auto [columns, count] = whole->second;
    const Shape& shape = graph_.values[node.inputs[0]].shape;
    const Dim& kept = graph_.values[node.outputs[0]].shape[slice.axis];
    const bool cuts_rows =
        shape[slice.axis] == count && product(std::span(shape).subspan(slice.axis)) == count;
    if (!cuts_rows || !slice.start.is_constant() || !kept.is_constant()) return;
    if (slice.step < 1 || slice.step > count / columns.step + 1) return;
    views_[node.outputs[0]] = {{columns.part, columns.start + slice.start.constant() * columns.step,
                                columns.step * slice.step},
                               kept.constant()};
  }

  void read_function(const Node& node) {
    const auto* unary = node.as<op::Unary>();
    const auto* binary = node.as<op::Binary>();
    if (unary == nullptr && binary == nullptr) return;
    const Value& made = graph_.values[node.outputs[0]];
    if (made.type != DType::kF32) return;
    std::vector<int> operands;
    for (const ValueId input : node.inputs) {
      const Dim elements = graph_.values[input].elements();
      const auto known =
          elements == 1 || elements == made.elements() ? term_of(input) : std::nullopt;
      if (!known) return;
      operands.push_back(*known);
    }
    add_term(node.outputs[0], unary != nullptr
                                  ? Term(term::Unary{unary->fn, operands[0]})
                                  : Term(term::Binary{binary->fn, operands[0], operands[1]}));
  }

  // Columns and numbers become terms when they are first read.
  std::optional<int> term_of(ValueId value) {
    value = graph_.underlying(value);
    if (const auto known = terms_.find(value); known != terms_.end()) return known->second;
    if (const auto view = views_.find(value); view != views_.end()) {
      counts_.push_back(view->second.count);
      return add_term(value, view->second.columns);
    }
    if (graph_.values[value].elements() != 1) return std::nullopt;
    const auto number = graph_.constant_floats(value);
    if (!number) return std::nullopt;
    return add_term(value, term::Number{number->front()});
  }

  int add_term(ValueId value, const Term& term) {
    form_.activation.push_back(term);
    return terms_[value] = static_cast<int>(form_.activation.size()) - 1;
  }

  const Graph& graph_;
  ValueId x_;
  Dim width_;
  ValueId result_;
  ExpertForm form_;
  std::map<ValueId, View> views_;
  std::map<ValueId, int> terms_;
  std::vector<int64_t> counts_;  // Of the views that have become terms.
};

}  // namespace

std::optional<ExpertForm> find_expert_form(const Graph& graph, size_t first_node, ValueId x,
                                           ValueId result) {
  return ExpertReader(graph, x, result).read(std::span(graph.nodes).subspan(first_node));
}

}  // namespace minnow::mnn
