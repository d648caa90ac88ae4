#pragma once

#include <vector>

#include "server/call.h"

// The routes that describe the server and run no model.

namespace minnow::server {

/// A model on offer, with what is known of it.
struct ListedModel {
  const engine::PooledModel* model = nullptr;
  engine::ModelCard card;
};

/// As the cache is now. A listing has only a few seconds for reading cards, so in a large cache
/// some are empty until a later one.
[[nodiscard]] std::vector<ListedModel> offered_models(Service& service);

void list_models(Call& call, const Field& body);
void show_model(Call& call, const Field& body);
/// The models that `minnow search` lists, which the web page offers to pull.
void list_catalogue(Call& call, const Field& body);
void show_health(Call& call, const Field& body);
void show_metrics(Call& call, const Field& body);

}  // namespace minnow::server
