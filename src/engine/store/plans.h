#pragma once

#include <filesystem>
#include <string>

#include "engine/footprint.h"
#include "engine/models.h"
#include "engine/store/shelves.h"

// What can be told of a model, and refused or announced, before its weights are fetched.

namespace minnow::engine {

[[nodiscard]] bool draws_pictures(const hub::Plan& plan);

/// An encoder shows only in its JSON files, so here it is a kCheckpoint.
[[nodiscard]] ModelForm form_of(const hub::Plan& plan);

/// Throws if the checkpoint cannot serve `use`. The folder need only have its JSON files.
void vet_architecture(const std::filesystem::path& folder, ModelUse use);

/// The model, on the mirror that `use` may have.
[[nodiscard]] Shelved for_download(const std::string& name, ModelUse use, bool offline);

/// Makes the model's downloads refuse what does not suit `use`, and state their size. A checkpoint
/// that Minnow cannot run draws only a warning if it is `wanted_anyway`, since other programs share
/// the cache. `monitor` must outlive the model.
void vet_downloads(Shelved& model, ModelUse use, bool wanted_anyway, const Notice& on_notice,
                   const Monitor& monitor);

}  // namespace minnow::engine
