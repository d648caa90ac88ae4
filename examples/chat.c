/* Streams one reply, and stops it on Ctrl-C.
 *
 *     cc chat.c $(pkg-config --cflags --libs minnow) -o chat
 *     ./chat MODEL
 */
#include <minnow/minnow.h>
#include <signal.h>
#include <stdio.h>

static minnow_cancel* cancel;

static void on_interrupt(int number) {
  (void)number;
  minnow_cancel_request(cancel);
}

static void print_text(void* user, const char* text, size_t length, int is_reasoning) {
  (void)user;
  fwrite(text, 1, length, is_reasoning ? stderr : stdout);
  fflush(stdout);
}

int main(int argc, char** argv) {
  const char* request =
      "{\"messages\": [{\"role\": \"user\", \"content\": \"Why is the sky blue?\"}],"
      " \"max_tokens\": 64, \"temperature\": 0}";
  minnow_callbacks callbacks = {0};
  minnow_model* model = NULL;
  minnow_chat* chat = NULL;
  char* reply = NULL;
  if (argc != 2) {
    fprintf(stderr, "usage: %s MODEL\n", argv[0]);
    return 2;
  }

  minnow_status status = minnow_cancel_new(&cancel);
  signal(SIGINT, on_interrupt);
  callbacks.size = sizeof callbacks;
  callbacks.cancel = cancel;
  callbacks.on_text = print_text;
  if (status == MINNOW_OK) status = minnow_model_load(argv[1], NULL, &callbacks, &model);
  if (status == MINNOW_OK) status = minnow_chat_new(model, &callbacks, &chat);
  if (status == MINNOW_OK) status = minnow_chat_reply(chat, request, NULL, 0, &callbacks, &reply);
  if (status != MINNOW_OK) fprintf(stderr, "error: %s", minnow_last_error());
  putchar('\n');

  signal(SIGINT, SIG_DFL);
  minnow_free(reply);
  minnow_chat_free(chat);
  minnow_model_free(model);
  minnow_cancel_free(cancel);
  return status == MINNOW_OK ? 0 : 1;
}
