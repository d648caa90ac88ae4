/** Keeps the end of a growing list in view, until the user scrolls up or opens something. */
export class EndFollower {
  #scroller;
  #content;
  #follows = true;
  #top = 0;

  constructor(scroller, content) {
    this.#scroller = scroller;
    this.#content = content;
    const observer = new ResizeObserver(() => this.#follows && this.toEnd());
    observer.observe(scroller);
    observer.observe(content);
    scroller.addEventListener("scroll", () => {
      const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 8;
      if (atEnd || scroller.scrollTop < this.#top) this.#follows = atEnd;
      this.#top = scroller.scrollTop;
    });
    content.addEventListener("click", (event) => {
      if (event.target.matches("details:not([open]) > summary")) this.#follows = false;
    });
  }

  show(node) {
    this.#follows = false;
    node?.scrollIntoView();
  }

  /** While the list is empty, whatever stands in its place stays where it is. */
  toEnd() {
    this.#follows = true;
    if (this.#content.childElementCount === 0) return;
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#top = this.#scroller.scrollTop;
  }
}
