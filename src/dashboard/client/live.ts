// Browser script of the served dashboard. It polls the server for rendered fragments and replaces the parts of the page
// that changed.

import { initializeComposer, renderComposer } from "./composer.ts";
import { initializeDialog } from "./dialog.ts";
import { createElement, delegateEvent, getElement, queryElements, updateRelativeTimes } from "./dom.ts";
import { getSelectedId, initializeNavigation, restoreDetailView, restoreListView } from "./navigation.ts";
import { DisconnectedError, fetchFragment } from "./requests.ts";
import { initializeViewStorage } from "./storage.ts";
import { showReport } from "./toast.ts";
import { formatListQuery } from "./view-state.ts";

const POLL_INTERVAL_MS = 1500;
const HIDDEN_POLL_INTERVAL_MS = 30_000;

/** Each part's markup as the server sent it, before relative times or user interaction changed the DOM. */
const receivedMarkup = new WeakMap<Element, string>(queryElements("[data-part]").map((part) => [part, part.innerHTML]));
/** The sequence number of each pane's latest request. Responses to earlier requests are discarded. */
const latestRequestIds = { list: 0, handoff: 0 };
/** The id of the element that had the focus before the page was loaded. Cleared once the first handoff is shown. */
let initialFocusId = initializeViewStorage();

async function fetchParts(path: string): Promise<DocumentFragment> {
	const fragment = await fetchFragment(path);
	for (const part of queryElements("[data-part]", fragment)) receivedMarkup.set(part, part.innerHTML);
	return fragment;
}

/**
 * Replaces the `data-part` elements of `pane` whose markup differs in `fragment`, and restores their scroll position
 * and focus. Unchanged parts keep their DOM, including a text selection. No part contains a text field.
 */
function updateParts(pane: HTMLElement, fragment: DocumentFragment): void {
	for (const part of queryElements("[data-part]", fragment)) {
		const currentPart = getElement(`[data-part=${part.dataset.part}]`, pane);
		if (receivedMarkup.get(currentPart) === receivedMarkup.get(part)) continue;
		receivedMarkup.set(currentPart, receivedMarkup.get(part) ?? "");
		const focused = currentPart.contains(document.activeElement) && (document.activeElement as HTMLElement);
		const { scrollTop } = currentPart;
		currentPart.replaceChildren(...part.childNodes);
		updateRelativeTimes();
		currentPart.scrollTop = scrollTop;
		if (!focused) continue;
		const matchesFocused = ({ tagName, dataset }: HTMLElement) =>
			tagName === focused.tagName && JSON.stringify(dataset) === JSON.stringify(focused.dataset);
		(queryElements("a, button:enabled", currentPart).find(matchesFocused) ?? currentPart).focus({
			preventScroll: true,
		});
	}
}

async function updateList(): Promise<void> {
	const requestId = ++latestRequestIds.list;
	const fragment = await fetchParts(`list?${formatListQuery()}`);
	if (requestId !== latestRequestIds.list) return;
	updateParts(getElement("nav"), fragment);
	restoreListView();
	const waitingCount = getElement<HTMLDataElement>("#waiting-count").value;
	document.title = waitingCount === "0" ? "Handoffs" : `(${waitingCount}) Handoffs`;
}

/** Shows the `article` of a newly selected handoff. If the user is already typing a reply, the focus moves with it. */
function showArticle(article: HTMLElement): void {
	const hasReplyFocus = [document.activeElement?.id, initialFocusId].includes("reply");
	initialFocusId = "";
	article.className = "chosen";
	getElement("#detail").replaceChildren(article);
	renderComposer();
	updateRelativeTimes();
	restoreDetailView();
	if (hasReplyFocus) getElement("#reply").focus({ preventScroll: true });
}

function showDetailError(error: Error): void {
	const notice = createElement("p", error.message, "empty");
	notice.prepend(createElement("strong", "This handoff cannot be shown"));
	getElement("#detail").replaceChildren(notice);
}

async function updateHandoff(): Promise<void> {
	const [requestId, id] = [++latestRequestIds.handoff, getSelectedId()];
	if (!id) return;
	const fragment = await fetchParts(`handoffs/${encodeURIComponent(id)}`).catch((error: Error) => error);
	if (fragment instanceof DisconnectedError) throw fragment;
	if (requestId !== latestRequestIds.handoff) return;
	const currentArticle = document.querySelector("article");
	if (currentArticle?.id !== id)
		return fragment instanceof Error ? showDetailError(fragment) : showArticle(getElement("article", fragment));
	// A handoff that is on display stays, even if it was deleted, because the user may be typing in it.
	if (fragment instanceof Error) throw fragment;
	currentArticle.dataset.status = getElement("article", fragment).dataset.status;
	updateParts(currentArticle, fragment);
	restoreDetailView();
}

/** Runs `updaters` concurrently. Never rejects: an error appears in the connection banner above the old content. */
async function updatePanes(...updaters: (() => Promise<void>)[]): Promise<void> {
	getElement("#connection").textContent = await Promise.all(updaters.map((updatePane) => updatePane())).then(
		() => "",
		(error: Error) => error.message,
	);
	updateRelativeTimes();
}

const refreshPage = (): Promise<void> => updatePanes(updateList, updateHandoff);

async function pollServer(): Promise<void> {
	for (;;) {
		await new Promise((resolve) => {
			setTimeout(resolve, document.hidden ? HIDDEN_POLL_INTERVAL_MS : POLL_INTERVAL_MS);
			document.onvisibilitychange = resolve;
		});
		await refreshPage();
	}
}

/** Copies the command next to `button`. If the browser denies access to the clipboard, selects the command instead. */
async function copyCommand(button: HTMLElement): Promise<void> {
	const command = button.previousElementSibling as HTMLElement;
	try {
		await navigator.clipboard.writeText(command.textContent);
		showReport(`Copied ${command.textContent}`);
	} catch {
		getSelection()?.selectAllChildren(command);
		showReport("The browser denied access to the clipboard. The command is selected: press Ctrl+C or ⌘C to copy it.");
	}
}

const clickAction = (name: string): void => document.querySelector<HTMLElement>(`[data-action=${name}]`)?.click();

initializeComposer(refreshPage);
initializeDialog(refreshPage);
delegateEvent("click", "[data-copy]", copyCommand);
delegateEvent("keydown", "textarea", (field: HTMLTextAreaElement, { key, ctrlKey, metaKey }) => {
	if (key === "Enter" && (ctrlKey || metaKey)) field.form?.requestSubmit();
});
initializeNavigation({
	showList: () => void updatePanes(updateList),
	showHandoff() {
		renderComposer();
		void updatePanes(updateHandoff);
	},
	shortcuts: {
		r: () => document.getElementById("reply")?.focus(),
		s: () => clickAction("send"),
		d: () => clickAction("decline"),
		c: () => clickAction("done"),
	},
});
if (initialFocusId === "filter") getElement("#filter").focus();
updateRelativeTimes();
void pollServer();
