#include "formats/mnn/model_file.h"

#include <algorithm>

#include "base/error.h"
#include "formats/mnn/importer.h"
#include "formats/mnn/stored_data.h"

namespace minnow::mnn {
namespace {

InputInfo describe_input(const OpList& graph, const schema::Op& op) {
  const schema::Input* input = op.parameters_as_Input();
  if (input == nullptr || size_of(op.outputs()) != 1) {
    throw Error(ErrorCode::kBadModel, "the input '{}' is not described", text_of(op.name()));
  }
  const std::vector<int> dims = copy_of(input->dims());
  return {std::string(graph.tensor_name(op.outputs()->Get(0))),
          runtime_type(input->data_type()),
          {dims.begin(), dims.end()}};
}

// A file that names no outputs offers the tensors that no op reads.
std::vector<std::string> list_outputs(const schema::Net& net, const OpList& graph) {
  std::vector<std::string> names;
  for (const auto* name : items_of(net.output_names())) names.emplace_back(text_of(name));
  if (!names.empty()) return names;
  std::vector<bool> unread(graph.tensor_count());
  for (const schema::Op* op : graph.ops()) {
    for (const int tensor : copy_of(op->inputs())) {
      if (graph.has_tensor(tensor)) unread[tensor] = false;
    }
    if (op->type() == schema::OpType::Input) continue;
    for (const int tensor : copy_of(op->outputs())) unread[graph.checked(tensor)] = true;
  }
  for (int tensor = 0; tensor < graph.tensor_count(); ++tensor) {
    if (unread[tensor]) names.emplace_back(graph.tensor_name(tensor));
  }
  return names;
}

std::filesystem::path default_weights(std::filesystem::path graph) { return graph += ".weight"; }

}  // namespace

ModelFile::ModelFile(const std::filesystem::path& graph, const std::filesystem::path& weights)
    : container_(
          std::make_shared<Container>(graph, weights.empty() ? default_weights(graph) : weights)) {
  try {
    const OpList ops(container_->net());
    for (const schema::Op* op : ops.ops()) {
      if (op->type() == schema::OpType::Input) inputs_.push_back(describe_input(ops, *op));
    }
    outputs_ = list_outputs(container_->net(), ops);
  } catch (const Error& error) {
    throw error.within(graph.string());
  }
}

const std::filesystem::path& ModelFile::path() const { return container_->path(); }

std::string ModelFile::version() const {
  const schema::ExtraInfo* info = container_->net().extra_info();
  return std::string(info != nullptr ? text_of(info->version()) : "");
}

bool ModelFile::is_written_by_minnow() const {
  return text_of(container_->net().biz_code()) == kMinnowsCode;
}

Bytes ModelFile::weights() const { return container_->weights(); }

const InputInfo* ModelFile::find_input(std::string_view name) const {
  const auto found = std::ranges::find(inputs_, name, &InputInfo::name);
  return found == inputs_.end() ? nullptr : &*found;
}

bool ModelFile::has_output(std::string_view name) const {
  return std::ranges::find(outputs_, name) != outputs_.end();
}

std::vector<ValueId> ModelFile::import_into(GraphBuilder& builder, BindInput bind,
                                            std::span<const std::string> wanted,
                                            const ImportOptions& options) const try {
  const OpList graph(container_->net());
  std::vector<int> tensors;
  for (const std::string& name : wanted) {
    tensors.push_back(graph.find_tensor(name));
    if (tensors.back() < 0) throw Error(ErrorCode::kBadModel, "it has no tensor '{}'", name);
  }
  const auto bind_tensor = [&](int tensor) {
    const InputInfo& input = *find_input(graph.tensor_name(tensor));
    const ValueId value = bind(input);
    MINNOW_ASSERT(value >= 0 && value < std::ssize(builder.graph().values));
    return builder.cast(value, input.type);
  };
  Importer importer(*container_, builder, options);
  std::vector<ValueId> values;
  for (const Operand& result : importer.run_main(tensors, bind_tensor)) {
    values.push_back(result.value);
  }
  return values;
} catch (const Error& error) {
  throw error.within(path().string());
}

}  // namespace minnow::mnn
