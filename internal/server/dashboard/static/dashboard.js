// Keeps a page up to date by fetching it again and changing only what differs. Every page also works without this.
"use strict";

const interval = 1500;
const busyInterval = 200;
const patience = 8000;

const main = document.getElementById("main");
const contact = document.getElementById("contact");

// Changing a page in place

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

// A row that the admin is using stays, dimmed, when its job leaves the page.
function isRowInUse(node) {
  return node.nodeName === "TR" && (node.contains(document.activeElement) || isSelected(node));
}

// Only attributes change, so what was typed or ticked stays.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data && !isSelected(old)) old.data = fresh.data;
    return;
  }
  if (old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

// Pairs each fresh child with the old one that has its id or, without one, the next of its type.
function pairChildren(old, fresh) {
  const nameOf = (node) => `${node.nodeName} ${node.id ?? ""}`;
  const unpaired = Map.groupBy(old.childNodes, nameOf);
  const pairs = [...fresh.childNodes].map((child) => [unpaired.get(nameOf(child))?.shift(), child]);
  return { pairs, gone: [...unpaired.values()].flat() };
}

function morphChildren(old, fresh) {
  const { pairs, gone } = pairChildren(old, fresh);
  const holdStill = old.nodeName === "TBODY" && old.querySelector(":checked");
  for (const node of gone) {
    if (holdStill || isRowInUse(node)) node.classList?.add("gone");
    else node.remove();
  }
  for (const [kept, child] of pairs) {
    if (kept) morph(kept, child);
  }
  if (!holdStill) arrange(old, pairs.map(([kept, child]) => kept ?? child));
}

// Moving a node would take its focus, selection and scroll, so only elements that are out of order are moved.
function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  const focused = document.activeElement;
  let cursor = parent.firstChild;
  for (const node of nodes) {
    const isPlacedElement = node.parentNode === parent && node.nodeType === Node.ELEMENT_NODE;
    while (cursor && (!wanted.has(cursor) || (isPlacedElement && cursor.nodeType !== Node.ELEMENT_NODE))) {
      cursor = cursor.nextSibling;
    }
    if (node === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(node, cursor);
  }
  if (document.activeElement !== focused) focused.focus({ preventScroll: true });
}

// The live update

function showContact(state, text) {
  contact.className = state;
  if (contact.textContent !== text) contact.textContent = text;
}

async function update() {
  const response = await fetch(location.href, { headers: { "Warren-Update": "1" }, signal: AbortSignal.timeout(patience) });
  if (response.redirected) return location.reload(); // the session has ended
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("main");
  if (!fresh) throw new Error("something else answered, such as a proxy");
  morph(main, fresh);
}

function nextPause() {
  const pause = main.querySelector('[aria-busy="true"]') ? busyInterval : interval;
  return new Promise((resolve) => {
    const wake = () => {
      if (document.hidden) return;
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", wake);
      resolve();
    };
    const timer = setTimeout(wake, pause);
    document.addEventListener("visibilitychange", wake);
  });
}

async function stayLive() {
  let lastContact = new Date();
  showContact("live", "Live");
  while (main.matches('[data-live], :has([aria-busy="true"])')) {
    await nextPause();
    try {
      await update();
      lastContact = new Date();
      showContact("live", "Live");
    } catch {
      showContact("lost", `Out of touch since ${lastContact.toLocaleTimeString()}`);
    }
  }
  showContact("", "");
}

// Signing in

async function signInByItself(form) {
  if (location.search) {
    // A link from another site arrives without the cookie. A request from this page has it.
    const next = form.elements.next.value;
    const response = await fetch(next, { method: "HEAD", redirect: "manual" });
    if (response.type !== "opaqueredirect") location.replace(next);
  } else if (location.hash) {
    const token = location.hash.slice(1);
    history.replaceState(null, "", location.pathname);
    form.elements.token.value = decodeURIComponent(token);
    form.submit();
  }
}

// Wiring

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  const typing = event.target.matches("input:not([type=checkbox])");
  if (event.key === "/" && search && !typing && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.select();
    search.focus();
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.id !== "tick-all") return;
  for (const box of target.form.querySelectorAll("[name=id]")) box.checked = target.checked;
});

const signInForm = document.getElementById("sign-in");
if (signInForm) {
  addEventListener("hashchange", () => signInByItself(signInForm));
  signInByItself(signInForm);
} else {
  stayLive();
}
