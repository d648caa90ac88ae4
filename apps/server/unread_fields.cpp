#include "server/unread_fields.h"

#include <fmt/format.h>

#include "base/ascii.h"
#include "base/json.h"
#include "base/spelling.h"

namespace minnow::server {
namespace {

// Each list has a space before and after every name.

// These would be taken for a setting or a slip. But they change no result, or only tune a sampler
// whose own switch is refused.
constexpr std::string_view kHarmless =
    " speed models include_reasoning reasoning_format separate_reasoning stream_reasoning"
    " spaces_between_special_tokens dry_penalty_last_n post_sampling_probs ";

// Settings that do nothing at 1 or true.
constexpr std::string_view kOffAtOne =
    " n best_of num_beams num_return_sequences num_images num_images_per_prompt batch_size typical"
    " typical_p typ_p tfs tfs_z guidance_scale cfg_scale true_cfg_scale strength"
    " skip_special_tokens add_generation_prompt add_bos_token detokenize ";

// Settings that do nothing at 0, -1 or false, or when empty.
constexpr std::string_view kOffAtZero =
    " messages prompt input inputs contents system system_prompt instructions documents tools"
    " tool_choice functions function_call chat_template chat_template_kwargs continue_final_message"
    " echo suffix input_prefix input_suffix logprobs top_logprobs n_probs audio image images"
    " image_data image_url init_image init_images mask lora loras lora_path sampler sampler_name"
    " scheduler sigmas negative_prompt options parameters extra_body generation_config top_a"
    " top_n_sigma mirostat mirostat_mode dynatemp_range dry_multiplier xtc_probability"
    " smoothing_factor epsilon_cutoff eta_cutoff no_repeat_ngram_size repeat_last_n use_beam_search"
    " bad_words bad_words_ids banned_strings allowed_token_ids return_token_ids min_length"
    " min_tokens min_new_tokens max_length"
    " max_time t_max_predict_ms previous_response_id conversation thread compaction effort think ";

// Constraints that only other servers enforce.
constexpr std::string_view kOtherConstraints = " guided grammar regex ebnf schema structural ";

// A name that has one of these words is a setting, whichever server defines it.
constexpr std::string_view kSettingWords =
    " penalty temperature temp tokens stop eos thinking reasoning sampling logit logits logprobs ";

bool has_word_of(std::string_view name, std::string_view words) {
  for (size_t at = 0; at < name.size();) {
    const size_t end = std::min(name.find_first_of("_-.", at), name.size());
    if (is_among(name.substr(at, end - at), words)) return true;
    at = end + 1;
  }
  return false;
}

bool is_off_at_zero(const Json& value) {
  if (value.is_string()) {
    const auto& word = value.get_ref<const std::string&>();
    return word.empty() || word == "none" || word == "auto";
  }
  return value.empty() || value == false || value == 0 || value == -1;
}

void check_unread(const std::string& given, const Field& field, const FieldNames& read) {
  const std::string name = lower_case(given);
  const Json& value = *field.json();
  if (is_among(name, kHarmless)) return;
  const bool off_at_one = is_among(name, kOffAtOne);
  const bool is_listed = off_at_one || is_among(name, kOffAtZero);
  for (const std::string& known : read) {
    if (is_listed ? name == known : is_misspelling(given, known)) field.refuse_as_slip(known);
  }
  const bool is_one = value == 1 || value == true;
  if (off_at_one ? is_one : is_off_at_zero(value) || (is_one && name.ends_with("_penalty"))) return;
  if (has_word_of(name, kOtherConstraints)) field.refuse(kUseResponseFormat);
  if (is_listed || has_word_of(name, kSettingWords)) {
    field.refuse("is not supported on this route; leave it out");
  }
}

}  // namespace

std::vector<std::string> unread_fields(const Field& object, const FieldNames& read) {
  std::vector<std::string> names;
  for (const auto& [name, field] : object.members()) {
    if (!read.contains(name)) names.push_back(name);
  }
  return names;
}

std::vector<std::string> check_unread_fields(const Field& body, const FieldNames& read) {
  for (const auto& [name, field] : body.members()) {
    if (!read.contains(name)) check_unread(name, field, read);
  }
  return unread_fields(body, read);
}

}  // namespace minnow::server
