// DOM helpers and relative times, for the served and the exported page.

/** Returns the first match of `selector`, which must exist. */
export function getElement<Result extends HTMLElement = HTMLElement>(
	selector: string,
	root: ParentNode = document,
): Result {
	return root.querySelector(selector) as Result;
}

export function queryElements<Result extends HTMLElement = HTMLElement>(
	selector: string,
	root: ParentNode = document,
): Result[] {
	return [...root.querySelectorAll<Result>(selector)];
}

export function createElement(tag: string, textContent: string, className = ""): HTMLElement {
	return Object.assign(document.createElement(tag), { textContent, className });
}

/** Calls `listener` for events inside elements that match `selector`, including elements that are added later. */
export function delegateEvent<Type extends keyof DocumentEventMap, Target extends HTMLElement = HTMLElement>(
	type: Type,
	selector: string,
	listener: (target: Target, event: DocumentEventMap[Type]) => void,
): void {
	document.addEventListener(type, (event) => {
		const target = event.target instanceof Element && event.target.closest<Target>(selector);
		if (target) listener(target, event);
	});
}

function formatRelativeTime(time: Date): string {
	const minutes = Math.floor((Date.now() - time.getTime()) / 60_000);
	if (minutes < 1) return "just now";
	if (minutes < 60) return `${minutes} min ago`;
	if (minutes < 48 * 60) return `${Math.floor(minutes / 60)} h ago`;
	return minutes < 14 * 24 * 60 ? `${Math.floor(minutes / (24 * 60))} days ago` : time.toLocaleDateString();
}

/**
 * Shows each `time` element as a relative time. The server renders UTC times, so its markup does not change as time
 * passes.
 */
export function updateRelativeTimes(): void {
	for (const timeElement of queryElements<HTMLTimeElement>("time")) {
		const time = new Date(timeElement.dateTime);
		const age = formatRelativeTime(time);
		if (timeElement.textContent !== age) Object.assign(timeElement, { textContent: age, title: time.toLocaleString() });
	}
}
