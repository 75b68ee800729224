// Types that the modules share. Only the type checker reads this file.

/** JSON from a route. Python builds it, and its shape is not checked here. */
type View = any;

/** The query string of a route. */
type Query = Record<string, any>;

/** What an element may hold. Arrays are flattened, and empty values are skipped. */
type Child = Node | string | number | false | null | undefined | Child[];

/** An element's attributes, and its event listeners under names such as `onclick`. */
type Attributes = Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>;

/** The element that a selector such as "button.quiet" makes. */
type ElementOf<Selector extends string> = Selector extends `${infer Tag}.${string}`
  ? ElementOf<Tag>
  : Selector extends keyof HTMLElementTagNameMap
    ? HTMLElementTagNameMap[Selector]
    : HTMLElement;

interface Window {
  /** plotly.js, once its script has loaded. */
  Plotly?: any;
  /** The description of the form, which Gradio reads as it starts. */
  gradio_config?: object;
}
