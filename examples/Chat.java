// Streams one reply.
//
//     java -cp PREFIX/share/java/minnow.jar -Djava.library.path=PREFIX/lib Chat.java MODEL

import minnow.Minnow;

public final class Chat {
  public static void main(String[] args) {
    String request =
        "{\"messages\": [{\"role\": \"user\", \"content\": \"Why is the sky blue?\"}],"
            + " \"max_tokens\": 64, \"temperature\": 0}";
    Minnow.Listener printer =
        new Minnow.Listener() {
          @Override
          public void onText(String text, boolean isReasoning) {
            (isReasoning ? System.err : System.out).print(text);
          }
        };
    try (Minnow.Model model = new Minnow.Model(args[0], "{}", null);
        Minnow.Chat chat = new Minnow.Chat(model, null)) {
      chat.reply(request, printer);
      System.out.println();
    }
  }
}
