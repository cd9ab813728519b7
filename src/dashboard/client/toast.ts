// Toasts, which report the outcome of an action wherever the user is by then.

import { createElement, getElement } from "./dom.ts";

const TOAST_DURATION_MS = 6000;

/** Adds a toast that remains until it is dismissed, and returns it. */
function addToast(className: string, ...content: (string | Node)[]): HTMLElement {
	const [toast, text, button] = [
		createElement("div", "", className),
		createElement("p", ""),
		createElement("button", "×"),
	];
	text.append(...content);
	button.ariaLabel = "Dismiss";
	toast.append(text, button);
	toast.onclick = () => toast.remove();
	getElement("#toast").append(toast);
	return toast;
}

/** Reports a success. A multi-line `report` contains a warning, so it does not disappear by itself. */
export function showReport(report: string): void {
	const toast = addToast("", report);
	if (!report.includes("\n")) setTimeout(() => toast.remove(), TOAST_DURATION_MS);
}

/** Reports that an action on the handoff `id` failed. `heading` becomes a link to it. Returns the toast. */
export function showFailure(id: string, heading: string, { message }: Error): HTMLElement {
	return addToast("failure", Object.assign(createElement("a", heading), { href: `#${id}` }), `\n${message}`);
}
