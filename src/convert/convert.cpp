#include "convert/convert.h"

#include <algorithm>
#include <optional>

#include "base/json.h"
#include "base/mapped_file.h"
#include "convert/bundle_config.h"
#include "convert/diffusion/image_model.h"
#include "convert/head_vocabulary.h"
#include "convert/model_quantiser.h"
#include "convert/output_folder.h"
#include "convert/quantiser.h"
#include "convert/replacement.h"
#include "convert/source_files.h"
#include "convert/verify.h"
#include "formats/mnn/write_graph.h"
#include "load/checkpoint/chat_settings.h"
#include "load/checkpoint/decoder_graph.h"
#include "load/checkpoint/tensor_names.h"
#include "load/checkpoint/tower_graph.h"
#include "load/mnn_bundle/bundle_source.h"
#include "load/mnn_bundle/head_files.h"
#include "load/mnn_bundle/port_names.h"

namespace minnow::convert {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDecoderFile = "llm.mnn";
constexpr const char* kTowerFile = "visual.mnn";
constexpr const char* kHeadFile = "mtp-v32k.mnn";

load::Checkpoint writable_checkpoint(const fs::path& source) {
  load::Checkpoint checkpoint(source);
  refuse_unwritable(checkpoint);
  return checkpoint;
}

// Construction reads and checks all that can be without writing anything.
class Conversion {
 public:
  Conversion(const fs::path& source, const Options& options)
      : options_(options),
        checkpoint_(writable_checkpoint(source)),
        tokenizer_(checkpoint_.load_tokenizer()),
        chat_(load::read_chat_settings(checkpoint_, tokenizer_)),
        run_config_(run_config(checkpoint_)),
        model_config_(model_config(checkpoint_, chat_.chat)),
        quantiser_(checkpoint_, tokenizer_, chat_.chat, options) {
    checkpoint_.tie_if_equal(options.monitor);
    if (options.head != Head::kOnly) {
      decoder_ = load::build_decoder(checkpoint_.spec(), checkpoint_, load::Host::kMnn);
      std::ignore = checkpoint_.embeddings();  // Untied ones are in no graph.
      if (checkpoint_.has_tower()) {
        tower_ = load::build_tower(checkpoint_, checkpoint_, load::Host::kMnn);
      }
    }
    plan_head();
    mention_left_out();
    report_.family = checkpoint_.family.model_type;
    for (const std::optional<Graph>* graph : {&decoder_, &tower_, &head_}) {
      if (*graph) report_.weights += count_weights(**graph);
    }
    report_.calibration_tokens = quantiser_.calibration_tokens();
  }

  Report write(const fs::path& out) {
    const Product product{decoder_ ? Product::Kind::kChatBundle : Product::Kind::kHead,
                          hash_model(checkpoint_, options_.monitor.cancel), checkpoint_.width};
    const Replacement replacement(out, product, options_.force);
    OutputFolder folder(out, options_.owner_only ? kOwnerOnlyFile : widest_mode(checkpoint_));
    folder_ = folder.path();
    written_.emplace(options_.monitor, "Converting", report_.weights);
    if (decoder_) text::write_mtok(checkpoint_.tokenizer_file(), chat_, folder_ / kTokenizerFile);
    write_graphs();
    verify();
    report_.bytes = folder.commit(replacement.prepare(folder_, options_.monitor));
    if (!head_) warn_of_older_head(out);
    return report_;
  }

 private:
  // It is the same model's, or else the folder would have been refused or cleared.
  void warn_of_older_head(const fs::path& out) const {
    if (const auto head = load::find_head(load::Bundle(out, Json::object()))) {
      options_.monitor.warn(
          fmt::format("{} was there before, and stays as this model's MTP head", head->string()));
    }
  }

  void mention_left_out() {
    report_.left_out_head = options_.head == Head::kLeaveOut && checkpoint_.has_head();
    const auto is_spare = [&](std::string_view name) {
      return name.starts_with(load::kHeadPrefix) ? !head_ && checkpoint_.has_head() : !decoder_;
    };
    checkpoint_.warn_of_unused(is_spare, options_.monitor);
  }

  void plan_head() {
    if (options_.head == Head::kLeaveOut) return;
    if (!checkpoint_.has_head()) {
      throw Error(ErrorCode::kInvalidArgument,
                  "{}: there is no MTP head to convert: the tensor 'mtp.fc.weight' is missing",
                  checkpoint_.folder.string());
    }
    head_tokens_ = head_vocabulary(options_.head_vocabulary, options_.encoding, tokenizer_,
                                   checkpoint_.vocabulary);
    head_output_ = checkpoint_.head_projection(head_tokens_);
    head_ = load::build_head(checkpoint_.spec(), checkpoint_, head_output_, load::Host::kMnn);
  }

  void write_graphs() {
    quantiser_.begin_decoder();
    if (decoder_) write_decoder();
    if (head_) {
      quantiser_.begin_head(head_output_);
      write_graph(*head_, kHeadFile);
      AtomicFile list(folder_ / fmt::format("{}.vocab", kHeadFile));
      list.append(std::as_bytes(std::span(head_tokens_)));
      list.commit();
    }
    quantiser_.begin_tower();
    if (tower_) write_graph(*tower_, kTowerFile);
  }

  void write_decoder() {
    const auto places = write_graph(*decoder_, kDecoderFile);
    if (checkpoint_.tied) {
      const mnn::StoredMatrix& place = places.at(checkpoint_.embeddings()->name);
      const int bits = quantiser_.tied_bits();
      Json tie{place.data_offset, place.scales_offset, place.scales_size, bits,
               bits == kHalfBits ? 0 : fitting_block(checkpoint_.width, options_.block)};
      if (options_.half_scales && bits != kHalfBits) tie.push_back(1);
      model_config_["tie_embeddings"] = std::move(tie);
    } else {
      AtomicFile file(folder_ / kEmbeddingsFile);
      append_as_bfloat16(*checkpoint_.embeddings(), file, options_.monitor.cancel);
      file.commit();
    }
    write_file(folder_ / "config.json", dump_json(run_config_, 2) + "\n");
    write_file(folder_ / "llm_config.json", dump_json(model_config_, 2) + "\n");
  }

  std::map<std::string, mnn::StoredMatrix> write_graph(const Graph& graph, const char* name) {
    const auto encode = [&](const Node& /*linear*/, const Matrix& weight) {
      Matrix stored = quantiser_.encode(weight);
      ++report_.matrices;
      written_->add(weight);
      return stored;
    };
    return mnn::write_graph(
        graph, folder_ / name,
        {.encode = encode, .half_weights = true, .attention_mask = load::kMnnMask});
  }

  void verify() {
    Tally checked(options_.monitor, "Checking", report_.weights);
    const auto check = [&](const std::optional<Graph>& graph, const char* name) {
      if (graph) verify_graph(*graph, folder_ / name, quantiser_.pool(), checked);
    };
    check(decoder_, kDecoderFile);
    check(tower_, kTowerFile);
    check(head_, kHeadFile);
    if (!decoder_) return;
    if (!checkpoint_.tied) {
      verify_matrix(*checkpoint_.embeddings(),
                    {kEmbeddingsFile, checkpoint_.vocabulary, checkpoint_.width, Storage::kBf16,
                     Bytes(MappedFile::open(folder_ / kEmbeddingsFile))},
                    quantiser_.pool());
    }
    // What a run would refuse is refused now.
    const auto bundle = load::open_bundle(folder_, options_.monitor);
    std::ignore = load::inspect_model(*bundle, llm::resolve_settings(bundle->read_settings({})),
                                      quantiser_.backend());
  }

  const Options& options_;
  load::Checkpoint checkpoint_;
  text::Tokenizer tokenizer_;
  text::TokenizerExport chat_;
  Json run_config_;
  Json model_config_;
  ModelQuantiser quantiser_;
  std::optional<Graph> decoder_;
  std::optional<Graph> tower_;
  std::optional<Graph> head_;
  std::vector<text::TokenId> head_tokens_;
  Projection head_output_;

  fs::path folder_;
  std::optional<Tally> written_;
  Report report_;
};

}  // namespace

void Options::validate() const {
  const auto require = [](bool holds, const std::string& complaint) {
    if (!holds) throw Error(ErrorCode::kInvalidArgument, "{}", complaint);
  };
  require((bits >= 2 && bits <= 8) || bits == kHalfBits,
          fmt::format("--bits must be from 2 to 8, or 16, not {}", bits));
  require(block >= 0 && block % 16 == 0,
          fmt::format("--block must be a multiple of 16, or 0 for whole rows, not {}", block));
  require(threads >= 0 && threads <= ThreadPool::kMaxThreads,
          fmt::format("--threads must be at most {}, not {}", ThreadPool::kMaxThreads, threads));
  require(calibration.empty() || !fast, "--fast skips calibration, so it excludes --calibration");
  require(calibration.empty() || bits != kHalfBits, "--bits 16 has no use for --calibration");
  require(encoding.empty() || !calibration.empty() || !head_vocabulary.empty(),
          "--encoding is for the text of --calibration or --mtp-vocab");
  require(head_vocabulary.empty() || head != Head::kLeaveOut,
          "--mtp-vocab needs --mtp or --mtp-only");
}

void check_architecture(const fs::path& folder) {
  if (is_image_checkpoint(folder)) return check_pipeline_class(folder);
  std::ignore = load::unquantised(load::read_main_config(folder));
}

Report convert_checkpoint(const fs::path& source, const fs::path& out, const Options& options) {
  options.validate();
  if (is_image_checkpoint(source)) return convert_image_model(source, out, options);
  return Conversion(source, options).write(out);
}

}  // namespace minnow::convert
