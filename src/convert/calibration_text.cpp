#include "convert/calibration_text.h"

namespace minnow::convert {
namespace {

constexpr std::string_view kHistory =
    "The printing press reached Venice in 1469, and within thirty years the city was producing "
    "more books than any other in Europe. Several things worked in its favour: paper from the "
    "mills of the mainland, merchants who were used to lending money on long voyages, and a "
    "government that cared more for revenue than for doctrine. Aldus Manutius (c. 1450-1515), a "
    "former tutor, issued Greek and Latin classics in small volumes that a reader could carry in "
    "one hand.\n\nHistorians disagree about how quickly ordinary life changed. Most people could "
    "not read, and manuscripts continued to be copied well into the seventeenth century. However, "
    "the price of a book fell by about two thirds, and scholars in distant countries could for the "
    "first time refer to the same page. During the Reformation, pamphlets spread through Germany "
    "faster than the authorities were able to ban them; similar patterns were later seen in "
    "France, Japan and the United States, where newspapers became the main source of political "
    "information.";

constexpr std::string_view kScience =
    "## How vaccines train the immune system\n\nWhen a virus enters the body, white blood cells "
    "known as lymphocytes recognize proteins on its surface. B cells produce antibodies, while T "
    "cells destroy tissue that is already infected. A vaccine triggers this response without "
    "causing the disease. In one randomized trial of 4,312 adults, the risk of hospital admission "
    "was 78% lower in the treated group (95% CI, 64 to 87; p < 0.001).\n\n## Energy and climate\n\n"
    "Plants convert carbon dioxide and water into glucose: 6CO2 + 6H2O -> C6H12O6 + 6O2. Burning "
    "coal or oil reverses the process, releasing gases that absorb infrared radiation. Because the "
    "oceans warm slowly, temperatures would remain high for centuries even if emissions stopped "
    "today.\n\n**Theorem.** If f is continuous on $[a, b]$, then $\\int_a^b f(x)\\,dx = F(b) - "
    "F(a)$. *Proof.* Let $\\epsilon > 0$, and suppose that $x_n \\to x$. It follows that the "
    "sequence is bounded, hence the limit exists.";

constexpr std::string_view kStory =
    "It had been raining since noon, and Marta was beginning to think that nobody would come. She "
    "wiped the counter again. At ten past six the door banged open and an old man stood there, "
    "dripping, with a wooden box under his arm.\n\n\"You're the one who fixes clocks?\" he asked."
    "\n\n\"My father was. I only keep the shop.\"\n\nHe looked at her for a long moment, then set "
    "the box down as gently as if it were asleep. \"Well, I've walked eleven miles, so you'll have "
    "to do. Don't shake it! It hasn't made a sound since the night my brother left, and this "
    "morning—I know how this seems—it struck thirteen.\"\n\nShe wanted to "
    "laugh, but something in his face stopped her. Outside, the streetlights flickered on one by "
    "one. Why had he come here, of all places? Slowly she lifted the lid, and the smell of cedar "
    "and dust took her straight back to a kitchen she hadn't seen in twenty years.";

constexpr std::string_view kPublicAffairs =
    "LAGOS, March 14 - Shares in the region's largest shipping company fell 6.2 percent on Tuesday "
    "after it reported a quarterly loss of $48 million. \"We are not satisfied with these "
    "results,\" the chief executive said in a statement, adding that about 900 jobs would be cut. "
    "The central bank is expected to raise interest rates next month.\n\n4. RENT AND REPAIRS\n"
    "(a) The Tenant shall pay the rent on or before the first day of each month. (b) Unless "
    "otherwise agreed in writing, neither party may assign any right under this Agreement, and any "
    "notice must be delivered within thirty (30) days.\n\nhonestly didnt expect much for the price "
    "but wow, best headphones i've ever owned lol. battery lasts ALL week. only downside is the "
    "app, which keeps crashing... 4/5 would buy again :)\n\nUnited won 3-1 on Saturday, their "
    "fifth victory in a row, despite losing their captain to a knee injury early in the second "
    "half.";

constexpr std::string_view kCode = R"code(#include <stdlib.h>

/* Returns the index of key, or -1 if it is absent. */
static int search(const int *items, size_t count, int key) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t mid = low + (high - low) / 2;
        if (items[mid] == key) return (int)mid;
        if (items[mid] < key) low = mid + 1; else high = mid;
    }
    return -1;
}

export async function loadUser(id) {
  const response = await fetch(`/api/v2/users/${id}`);
  if (!response.ok) throw new Error("Request failed: " + response.status);
  return (await response.json()).data;
}

SELECT name, COUNT(*) AS total FROM orders WHERE year > 2021 GROUP BY name;

$ git checkout -b fix/timeout && make test
<div class="card"><a href="index.html">Home</a></div>

The timeout argument is optional. If it is omitted or None, the call blocks until a value is
available; otherwise an exception is raised. Objects returned by this method should not be
modified, since they may be shared between threads.
)code";

constexpr std::string_view kLanguages =
    "Le marché ouvre à sept heures, mais les meilleurs légumes sont déjà vendus quand j'arrive. "
    "Mañana vamos a visitar a mis abuelos, que viven en un pueblo cerca del mar. "
    "Wegen Bauarbeiten fährt der Zug heute nicht über München; wir bitten um Ihr Verständnis. "
    "Não sei se ela já chegou. Questa città è famosa per la sua cucina.\n\n"
    "春天到了，公园里的花都开了。我们计划周末去爬山，如果下雨就在家里看书。"
    "人工智能的发展改变了很多人的工作方式。\n"
    "駅までの道を教えていただけますか。ありがとうございます。\n"
    "Вчера мы долго гуляли по городу и говорили о будущем.\n"
    "오늘 날씨가 정말 좋네요.\nأين أقرب مكتبة؟\nआप कैसे हैं?";

constexpr CalibrationChat kAdvice{
    "Hi! I keep waking up tired. What can I do to sleep better?",
    "I'm sorry to hear that! Here are a few habits that often help:\n\n1. **Keep a regular "
    "schedule.** Go to bed and get up at the same time every day, even on weekends.\n2. **Limit "
    "caffeine.** Coffee can stay in your system for up to eight hours.\n3. **Make your room dark "
    "and cool.** Around 18°C (65°F) suits most people.\n\nIf the problem continues, it's a good "
    "idea to talk to a doctor, as it could be a sign of an underlying condition.",
    "Thanks. Can you write a short email to my manager asking to start later?",
    "Subject: Request to adjust my working hours\n\nDear Priya,\n\nI hope you are well. Would it "
    "be possible for me to begin at 9:30 for the next two weeks? I will make sure that our project "
    "stays on track, and I am happy to discuss other options.\n\nBest regards,\nTom"};

constexpr CalibrationChat kProgramming{
    "Write a Python function that counts the words in a file.",
    "Sure, here is one way to do it:\n\n```python\nfrom collections import Counter\n\ndef "
    "count_words(path: str) -> dict:\n    \"\"\"Return how often each word occurs.\"\"\"\n    "
    "counts = Counter()\n    with open(path, encoding=\"utf-8\") as f:\n        for line in f:\n"
    "            counts.update(line.lower().split())\n    return dict(counts)\n\nprint(count_words("
    "'notes.txt'))\n```\n\nThe function reads one line at a time, so it works for large files. "
    "`Counter` is a dictionary that treats missing keys as zero.",
    "Now give me an example of the result as JSON, and the time complexity.",
    "{\"file\": \"notes.txt\", \"words\": {\"the\": 12, \"cat\": 3}, \"empty\": false}\n\nIt runs "
    "in O(n) time, where n is the number of characters."};

constexpr CalibrationChat kReasoning{
    "A train travels 240 km in 3 hours. How long will it take to cover 400 km at the same speed?",
    "Let's solve this step by step.\n\nFirst, find the speed: 240 / 3 = 80 km per hour. Then "
    "divide the distance by the speed: 400 / 80 = 5.\n\nTherefore, the answer is 5 hours.",
    "Explain in simple terms why we have seasons, and name the capital of Australia.",
    "We have seasons because the Earth's axis is tilted by about 23.5 degrees. As the planet moves "
    "around the Sun, each hemisphere spends part of the year leaning toward it. This means that "
    "the days are longer and the light is more direct, which makes the weather warmer. For "
    "example, when it is summer in Canada, it is winter in Argentina.\n\nThe capital of Australia "
    "is Canberra, not Sydney as many people believe. Let me know if you have any other questions!"};

}  // namespace

std::span<const std::string_view> calibration_documents() {
  static constexpr std::array kDocuments{kHistory,       kScience, kStory,
                                         kPublicAffairs, kCode,    kLanguages};
  return kDocuments;
}

std::span<const CalibrationChat> calibration_chats() {
  static constexpr std::array kChats{kAdvice, kProgramming, kReasoning};
  return kChats;
}

}  // namespace minnow::convert
