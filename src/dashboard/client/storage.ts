// Keeps drafts and the last view in the browser's local storage, which outlasts the tab and the server's token.

import { formatViewState, readViewState, updateViewState } from "./view-state.ts";

/** The values that could not be written, because the storage is disabled or full. They last until a reload. */
const unsavedValues = new Map<string, string>();

/** Returns the value of `key`, or "" if there is none. */
export function readStoredValue(key: string): string {
	try {
		return unsavedValues.get(key) ?? localStorage.getItem(key) ?? "";
	} catch {
		return "";
	}
}

/** Stores `value`. An empty value deletes `key`. */
export function writeStoredValue(key: string, value: string): void {
	try {
		if (value) localStorage.setItem(key, value);
		else localStorage.removeItem(key);
		unsavedValues.delete(key);
	} catch {
		unsavedValues.set(key, value);
	}
}

/** An older view is not restored, because its filter would hide handoffs from a user who has forgotten it. */
const MAX_VIEW_AGE_MS = 12 * 60 * 60 * 1000;

function saveView(): void {
	const view = {
		address: formatViewState(readViewState()),
		focus: document.activeElement?.id ?? "",
		at: `${Date.now()}`,
	};
	writeStoredValue("view", `${new URLSearchParams(view)}`);
}

/**
 * Restores the last view if the URL has none, as is the case for the address of a restarted server. Saves the view from
 * then on. Returns the id of the element that had the focus in the current view, or "".
 */
export function initializeViewStorage(): string {
	const storedView = new URLSearchParams(readStoredValue("view"));
	const address = Date.now() - Number(storedView.get("at")) < MAX_VIEW_AGE_MS ? storedView.get("address") : null;
	if (address && formatViewState(readViewState()) === "?") updateViewState(readViewState(address));
	for (const type of ["viewchange", "popstate", "focusin", "input", "pagehide"]) addEventListener(type, saveView);
	return address === formatViewState(readViewState()) ? (storedView.get("focus") ?? "") : "";
}
