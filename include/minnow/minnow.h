/* Minnow's C API: chat, embeddings and text to picture, on this device. docs/api.md has the JSON
 * keys.
 *
 * Strings are UTF-8 and end in a zero byte. Options, requests and replies are JSON objects, so that
 * they can gain keys without changing this header. No function prints, aborts or lets an exception
 * out. Passing NULL where it is not said to be allowed gives MINNOW_INVALID_ARGUMENT.
 *
 * Threads: a minnow_model, a minnow_encoder and a minnow_cancel may be used from any number of
 * threads at once. A minnow_chat or a minnow_painter serves one call at a time, from any thread; a
 * second call meanwhile gets MINNOW_BUSY. Callbacks run on the thread that made the call, before it
 * returns. Nothing may be freed while a call is using it. The chats of one model share its passes
 * over the weights and its cache of prompts, on a thread that the model owns.
 */
#ifndef MINNOW_MINNOW_H
#define MINNOW_MINNOW_H

#include <stddef.h>
#include <stdint.h>

/* It grows when functions or fields are added. Nothing is ever removed or changed. */
#define MINNOW_API_VERSION 4

#if defined(_WIN32) && defined(MINNOW_BUILDING_LIBRARY)
#define MINNOW_EXPORT __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define MINNOW_EXPORT __attribute__((visibility("default")))
#else
#define MINNOW_EXPORT
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using): this is C. */

typedef enum minnow_status {
  MINNOW_OK = 0,
  MINNOW_INVALID_ARGUMENT = 1,
  MINNOW_BAD_MODEL = 2, /* A damaged or inconsistent file. */
  MINNOW_UNSUPPORTED = 3,
  MINNOW_NOT_FOUND = 4,
  MINNOW_IO = 5,
  MINNOW_NETWORK = 6,
  MINNOW_CONTEXT_FULL = 7,
  MINNOW_OUT_OF_MEMORY = 8,
  MINNOW_NUMERIC = 9, /* A result was not a finite number. */
  MINNOW_CANCELLED = 10,
  MINNOW_INTERNAL = 11,
  MINNOW_BUSY = 12
} minnow_status;

typedef struct minnow_cancel minnow_cancel;   /* A request to stop. */
typedef struct minnow_model minnow_model;     /* A loaded chat model. */
typedef struct minnow_chat minnow_chat;       /* One caller's use of a chat model. */
typedef struct minnow_painter minnow_painter; /* An opened image model. */
typedef struct minnow_encoder minnow_encoder; /* A loaded embedding model or reranker. */

/* 8-bit pixels, row by row from the top, with no padding. */
typedef struct minnow_image {
  int32_t width;
  int32_t height;
  int32_t channels; /* 3 is RGB; 4 is RGBA, not premultiplied. */
  const uint8_t* pixels;
} minnow_image;

/* `count` vectors of `dimensions` numbers each, one after another. */
typedef struct minnow_vectors {
  size_t count;
  size_t dimensions;
  int64_t tokens; /* That were read to make them. */
  const float* values;
} minnow_vectors;

/* How a long call talks to its caller. Zero it, set `size`, then set what you need. Strings that
 * are passed to a callback last only for that call. */
typedef struct minnow_callbacks {
  size_t size; /* sizeof(minnow_callbacks). */
  void* user;
  const minnow_cancel* cancel;
  /* A task has ended when `done` reaches `total`. */
  void (*on_progress)(void* user, const char* task, int64_t done, int64_t total);
  void (*on_warning)(void* user, const char* message);
  /* The next piece of a reply: `length` bytes of whole characters, of its reasoning or its answer.
   */
  void (*on_text)(void* user, const char* text, size_t length, int is_reasoning);
} minnow_callbacks;

/* NOLINTEND(modernize-use-using) */

/* The release, such as "0.1.0", and the MINNOW_API_VERSION that the library was built with. */
MINNOW_EXPORT const char* minnow_version(void);
MINNOW_EXPORT int minnow_api_version(void);

/* Why this thread's latest failed call failed. It lasts until the thread's next failure. */
MINNOW_EXPORT const char* minnow_last_error(void);

/* Frees a string, an array or the pixels of an image that the library returned. Like every _free
 * function, it accepts NULL. */
MINNOW_EXPORT void minnow_free(const void* memory);

/* A request stands until it is reset, and may be made from a callback or a signal handler. */
MINNOW_EXPORT minnow_status minnow_cancel_new(minnow_cancel** cancel);
MINNOW_EXPORT void minnow_cancel_request(minnow_cancel* cancel);
MINNOW_EXPORT void minnow_cancel_reset(minnow_cancel* cancel);
MINNOW_EXPORT void minnow_cancel_free(minnow_cancel* cancel);

/* In all that follows, `options` and `callbacks` may be NULL, and a call that fails sets its result
 * to NULL or to zeros. */

/* `name` is a bundle's or checkpoint's folder, a GGUF file, or a hub name, which is downloaded. */
MINNOW_EXPORT minnow_status minnow_model_load(const char* name, const char* options,
                                              const minnow_callbacks* callbacks,
                                              minnow_model** model);
/* Its chats keep what they need of it. */
MINNOW_EXPORT void minnow_model_free(minnow_model* model);

/* Gives a JSON object of facts: the context, whether it sees pictures, the back end in use. */
MINNOW_EXPORT minnow_status minnow_model_describe(const minnow_model* model, char** facts);

/* The ids of `length` bytes of text, with no BOS and with control tokens recognised. */
MINNOW_EXPORT minnow_status minnow_model_tokenize(const minnow_model* model, const char* text,
                                                  size_t length, int32_t** ids, size_t* count);

MINNOW_EXPORT minnow_status minnow_chat_new(const minnow_model* model,
                                            const minnow_callbacks* callbacks, minnow_chat** chat);
MINNOW_EXPORT void minnow_chat_free(minnow_chat* chat);

/* Answers a request, which holds the whole chat so far; only what is new since earlier calls is
 * run. A part {"type": "image", "image": N} of a message stands for images[N]. If the call is
 * cancelled, it still succeeds, with the reply as far as the callbacks were told of it and a
 * `finish_reason` of "cancelled". */
MINNOW_EXPORT minnow_status minnow_chat_reply(minnow_chat* chat, const char* request,
                                              const minnow_image* images, size_t image_count,
                                              const minnow_callbacks* callbacks, char** reply);

/* `name` is as for a chat model. The option "task" is "embed", the default, or "rerank". */
MINNOW_EXPORT minnow_status minnow_encoder_load(const char* name, const char* options,
                                                const minnow_callbacks* callbacks,
                                                minnow_encoder** encoder);
MINNOW_EXPORT void minnow_encoder_free(minnow_encoder* encoder);

/* Gives a JSON object of facts: the dimensions, the most tokens of a text, the prompts. */
MINNOW_EXPORT minnow_status minnow_encoder_describe(const minnow_encoder* encoder, char** facts);

/* A vector for each of the request's "texts". Give the values to minnow_free. */
MINNOW_EXPORT minnow_status minnow_encoder_embed(const minnow_encoder* encoder, const char* request,
                                                 const minnow_callbacks* callbacks,
                                                 minnow_vectors* vectors);

/* Orders the request's "documents" by how well they answer its "query". */
MINNOW_EXPORT minnow_status minnow_encoder_rerank(const minnow_encoder* encoder,
                                                  const char* request,
                                                  const minnow_callbacks* callbacks,
                                                  char** ranking);

/* `name` is as for a chat model; NULL means the published Qwen-Image 2.1. */
MINNOW_EXPORT minnow_status minnow_painter_load(const char* name, const char* options,
                                                const minnow_callbacks* callbacks,
                                                minnow_painter** painter);
MINNOW_EXPORT void minnow_painter_free(minnow_painter* painter);

/* The picture is RGBA. Give its pixels to minnow_free. */
MINNOW_EXPORT minnow_status minnow_painter_render(minnow_painter* painter, const char* request,
                                                  const minnow_callbacks* callbacks,
                                                  minnow_image* picture);

/* The same, from pictures of any size. The request's "init_image" and "mask" are indexes into
 * `images`, and all the other images are references, in their order. */
MINNOW_EXPORT minnow_status minnow_painter_edit(minnow_painter* painter, const char* request,
                                                const minnow_image* images, size_t image_count,
                                                const minnow_callbacks* callbacks,
                                                minnow_image* picture);

/* Unless the library was built without codecs. Decoding takes JPEG, PNG, WebP, HEIC, AVIF, GIF, BMP
 * and TIFF, and gives an upright picture in sRGB; give its pixels to minnow_free. Saving writes
 * .png, .jpg or .webp by the path's extension, with no metadata, and is atomic. */
MINNOW_EXPORT minnow_status minnow_image_decode(const void* file, size_t size, minnow_image* image);
MINNOW_EXPORT minnow_status minnow_image_save(const minnow_image* image, const char* path);

#ifdef __cplusplus
}
#endif

#endif
