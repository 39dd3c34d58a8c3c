/**
 * Describing a page, and bringing the document into line with a description.
 *
 * A screen describes itself anew whenever its data changes.  draw() keeps each
 * node that is still wanted and changes only what differs, so that focus, typed
 * text, scrolling and open details outlive a refresh.  A string is always made
 * a text node: nothing here parses markup.
 */

/**
 * Attributes, and besides: "on..." for listeners; "key", which tells siblings
 * apart; and "after", which is called with the element each time it is drawn.
 *
 * @typedef {Record<string, unknown>} Props
 */
/** @typedef {Tag | string | number | boolean | null | undefined} Leaf */
/** @typedef {Leaf | ContentList} Content */
/** @typedef {Content[]} ContentList */

const SVG = 'http://www.w3.org/2000/svg';

export class Tag {
  /**
   * @param {string} name
   * @param {Props} props
   * @param {Content} children
   */
  constructor(name, props, children) {
    this.name = name;
    this.props = props;
    this.children = children;
  }
}

/**
 * Describes an element, as in h('a.button', { href }, 'Open').  The props may be left out.
 *
 * @param {string} selector
 * @param {Props | Content} [first]
 * @param {Content[]} rest
 * @returns {Tag}
 */
export function h(selector, first, ...rest) {
  const [name = 'div', ...classes] = selector.split('.');
  const isProps =
    typeof first === 'object' && first !== null && !Array.isArray(first) && !(first instanceof Tag);
  const props = isProps ? first : {};
  const className = [...classes, props.class].filter(Boolean).join(' ') || undefined;

  return new Tag(
    name,
    { key: classes[0], ...props, class: className },
    isProps ? rest : [first, rest],
  );
}

/** @type {WeakMap<Node, Tag>} */
const drawn = new WeakMap();

/**
 * @param {Content} content
 * @returns {(Tag | string)[]}
 */
function flatten(content) {
  if (Array.isArray(content)) return content.flatMap(flatten);
  if (content instanceof Tag) return [content];
  return typeof content === 'string' || typeof content === 'number' ? [String(content)] : [];
}

/** @param {Tag | string | undefined} item */
function identity(item) {
  return item instanceof Tag ? `${item.name} ${String(item.props.key)}` : '';
}

/**
 * @param {Element} parent
 * @param {Tag | string} item
 * @returns {ChildNode}
 */
function create(parent, item) {
  if (typeof item === 'string') return document.createTextNode(item);
  if (item.name === 'svg' || parent.namespaceURI === SVG)
    return document.createElementNS(SVG, item.name);
  return document.createElement(item.name);
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {unknown} value
 */
function setProp(element, name, value) {
  if (name.startsWith('on')) Reflect.set(element, name, value ?? null);
  else if (name === 'value') Reflect.set(element, name, value ?? '');
  else if (name === 'checked' || name === 'indeterminate')
    Reflect.set(element, name, Boolean(value));
  else if (value === undefined || value === null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? '' : String(value));
}

/**
 * A prop is set only when its description changes, which leaves alone what was typed.
 * Children come after the props, so that their "after" finds the styles of their ancestors.
 *
 * @param {Element} element
 * @param {Tag} tag
 */
function update(element, tag) {
  const before = drawn.get(element)?.props ?? {};

  drawn.set(element, tag);
  for (const name of Object.keys({ ...before, ...tag.props })) {
    if (name !== 'key' && name !== 'after' && before[name] !== tag.props[name]) {
      setProp(element, name, tag.props[name]);
    }
  }
  drawChildren(element, tag.children);
  if (typeof tag.props.after === 'function') tag.props.after(element);
}

/**
 * @param {Element} parent
 * @param {Content} content
 */
function drawChildren(parent, content) {
  const spare = Map.groupBy(parent.childNodes, (node) => identity(drawn.get(node)));
  const wanted = flatten(content).map((item) => ({
    item,
    node: spare.get(identity(item))?.shift() ?? create(parent, item),
  }));

  for (const node of [...spare.values()].flat()) node.remove();

  let next = parent.firstChild;
  for (const { item, node } of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);

    if (item instanceof Tag) update(/** @type {Element} */ (node), item);
    else if (node.nodeValue !== item) node.nodeValue = item;
  }
}

/**
 * Makes the content of "root" what is described.
 *
 * @param {Element} root
 * @param {Content} content
 */
export function draw(root, content) {
  const focused = document.activeElement;

  drawChildren(root, content);

  // An element loses the focus when it is moved, as a row is when its rank changes.
  if (
    focused !== document.activeElement &&
    (focused instanceof HTMLElement || focused instanceof SVGElement)
  ) {
    (focused.isConnected ? focused : root.querySelector('main'))?.focus({ preventScroll: true });
  }
}

/**
 * A listener for a form's submit event, which passes on the values of its fields.
 *
 * @param {(values: Record<string, string>, form: HTMLFormElement) => unknown} take
 * @returns {(event: SubmitEvent) => void}
 */
export function submitted(take) {
  return (event) => {
    const form = /** @type {HTMLFormElement} */ (event.currentTarget);
    const data = new FormData(form);

    event.preventDefault();
    take(Object.fromEntries([...data].map(([name, value]) => [name, String(value)])), form);
  };
}
