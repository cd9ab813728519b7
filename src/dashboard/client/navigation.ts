// Filtering, selection, scrolling and keyboard navigation, for the served and the exported page.

import { delegateEvent, getElement, queryElements } from "./dom.ts";
import { formatListQuery, readViewState, updateViewState } from "./view-state.ts";

/** The parts of navigation that differ between the served and the exported page. */
interface PageHandlers {
	/** Shows the list for the current view state, and then calls `restoreListView`. */
	showList(): void;
	/** Shows the handoff `id`, and then calls `restoreDetailView`. */
	showHandoff(id: string): void;
	/** Handlers of additional keys, which apply outside form fields. */
	readonly shortcuts?: Readonly<Record<string, () => void>>;
}

const narrowViewport = matchMedia("(max-width: 760px)");
const ROW_OFFSET_BY_KEY: Readonly<Record<string, number>> = { j: 1, ArrowDown: 1, k: -1, ArrowUp: -1 };
const getVisibleRows = () => queryElements<HTMLAnchorElement>("li:not([hidden]) > .row");
const findSelectedRow = () => getVisibleRows().find((row) => row.dataset.id === selectedId);

/** The scrolling panes, by the property of the view state that has their position. */
const PANES = { listTop: getElement(".groups"), detailTop: getElement("main") };
type Pane = keyof typeof PANES;

/** The panes that still show the content of an earlier view state. Their scroll position is not saved. */
const loadingPanes = new Set<Pane>();
let selectedId = "";
let displayedListQuery: string | undefined;
let handlers: PageHandlers;

/** Returns the id of the selected handoff, or "" if there is none. */
export function getSelectedId(): string {
	return selectedId;
}

function saveScrollPositions(): void {
	const panes = (Object.keys(PANES) as Pane[]).filter(
		(pane) => !loadingPanes.has(pane) && PANES[pane].checkVisibility(),
	);
	updateViewState(Object.fromEntries(panes.map((pane) => [pane, Math.round(PANES[pane].scrollTop)])));
}

function restoreScrollPosition(pane: Pane): void {
	PANES[pane].scrollTop = readViewState()[pane];
}

/** Selects the handoff `id`. In a narrow viewport, an id in the URL hides the list, so none is added there. */
function selectHandoff(id: string): void {
	const { id: addressedId } = readViewState();
	if (id !== addressedId && (addressedId || !narrowViewport.matches)) updateViewState({ id, detailTop: 0 });
	for (const row of queryElements(".row")) row.ariaCurrent = row.dataset.id === id ? "true" : null;
	if (id === selectedId) return;
	selectedId = id;
	loadingPanes.add("detailTop");
	handlers.showHandoff(id);
}

/** Returns the id to select if the URL has none: the current selection, or else the first row. */
const getDefaultId = (): string => selectedId || (getVisibleRows()[0]?.dataset.id ?? "");

/** Marks the selected row, or selects the first one. Restores the scroll position if the list was loading. */
export function restoreListView(): void {
	selectHandoff(getDefaultId());
	if (loadingPanes.delete("listTop")) restoreScrollPosition("listTop");
}

/** Restores the scroll position of the detail pane if it was loading. */
export function restoreDetailView(): void {
	if (loadingPanes.delete("detailTop")) restoreScrollPosition("detailTop");
}

/** Loads the list if the view state has another filter or row limit than the displayed list. */
function applyListQuery(): void {
	const listQuery = formatListQuery();
	if (listQuery === displayedListQuery) return;
	displayedListQuery = listQuery;
	loadingPanes.add("listTop");
	handlers.showList();
}

/** Makes the page match the view state in the URL. */
function applyViewState(): void {
	const { q, status, id } = readViewState();
	getElement<HTMLInputElement>("#filter").value = q;
	getElement<HTMLSelectElement>("#status").value = status;
	document.body.classList.toggle("reading", id !== "");
	selectHandoff(id || getDefaultId());
	applyListQuery();
	for (const pane of Object.keys(PANES) as Pane[]) if (!loadingPanes.has(pane)) restoreScrollPosition(pane);
	if (narrowViewport.matches) (id ? getElement("main") : findSelectedRow())?.focus({ preventScroll: true });
}

function selectRow(row: HTMLAnchorElement | undefined): void {
	if (!row) return;
	selectHandoff(row.dataset.id ?? "");
	row.focus();
}

function returnToList(): void {
	saveScrollPositions();
	if (narrowViewport.matches && location.hash) location.hash = "";
	else findSelectedRow()?.focus();
}

function showSection({ dataset }: HTMLElement, event: Event): void {
	event.preventDefault();
	const section = getElement(`article.chosen [data-part=${dataset.section}]`);
	section.scrollIntoView();
	section.focus({ preventScroll: true });
}

/** Returns the handler for `key` while a form field has the focus, or undefined for the browser's default. */
function findFieldKeyHandler(field: HTMLElement, key: string): (() => void) | undefined {
	if (field.id === "filter" && ["Enter", "ArrowDown"].includes(key)) return () => selectRow(getVisibleRows()[0]);
	if (key !== "Escape" || (field instanceof HTMLInputElement && field.value)) return undefined;
	return () => (field.closest("main") ?? findSelectedRow())?.focus();
}

/** Returns the handler for `key` outside form fields, or undefined for the browser's default. */
function findPageKeyHandler(target: HTMLElement, key: string): (() => void) | undefined {
	const offset = ROW_OFFSET_BY_KEY[key];
	// In the detail pane, the arrow keys scroll instead.
	if (offset && !(key.startsWith("Arrow") && target.closest("main"))) {
		return () =>
			selectRow(
				getVisibleRows()[getVisibleRows().indexOf(findSelectedRow() as HTMLAnchorElement) + offset] ??
					findSelectedRow() ??
					getVisibleRows()[0],
			);
	}
	if (key === "Enter" && target instanceof HTMLAnchorElement && target.matches(".row")) {
		return () => {
			target.click();
			getElement("main").focus();
		};
	}
	if (key === "Escape") return getElement("#keys").matches(":popover-open") ? undefined : returnToList;
	if (key === "?") return () => getElement("#keys").togglePopover();
	if (key !== "/") return undefined;
	return () => {
		if (narrowViewport.matches) updateViewState({ id: "" });
		applyViewState();
		getElement("#filter").focus();
	};
}

/** Registers the navigation listeners, and shows the view state in the URL. */
export function initializeNavigation(pageHandlers: PageHandlers): void {
	handlers = pageHandlers;
	addEventListener("popstate", applyViewState);
	for (const pane of Object.values(PANES)) pane.addEventListener("scrollend", saveScrollPositions);
	// A click can precede `scrollend`, and the history entry that it leaves needs the current position.
	delegateEvent("click", "a", saveScrollPositions);
	delegateEvent("input", "search", () => {
		const [q, status] = ["#filter", "#status"].map((selector) => getElement<HTMLInputElement>(selector).value);
		updateViewState({ q, status, more: [], listTop: 0 });
		applyListQuery();
	});
	delegateEvent("click", "[data-more]", ({ dataset }) => {
		saveScrollPositions();
		updateViewState({ more: [...readViewState().more, dataset.more ?? ""] });
		applyListQuery();
	});
	delegateEvent("click", "[data-section]", showSection);
	delegateEvent("click", "#back", returnToList);
	delegateEvent("click", "[data-jump]", ({ dataset }) => {
		const group = document.getElementById(`group-${dataset.jump}`);
		group?.scrollIntoView();
		if (group) selectRow(getVisibleRows().find((row) => group.contains(row)));
	});
	delegateEvent("keydown", "*", (target, event) => {
		if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
		if (document.querySelector("dialog[open]")) return;
		const handler = target.matches("input, textarea, select")
			? findFieldKeyHandler(target, event.key)
			: (handlers.shortcuts?.[event.key] ?? findPageKeyHandler(target, event.key));
		if (!handler) return;
		event.preventDefault();
		handler();
	});
	applyViewState();
}
