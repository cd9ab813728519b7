// Browser script of the file that `pi-handoff view` exports. The page contains every handoff, so filtering and
// selection only toggle visibility.

import { getElement, queryElements, updateRelativeTimes } from "./dom.ts";
import { initializeNavigation, restoreDetailView, restoreListView } from "./navigation.ts";
import { readViewState } from "./view-state.ts";

const articlesById = new Map(queryElements("article").map((article) => [article.id, article]));
const searchTextCache = new Map<HTMLElement, string>();
/** Normalizes `text` for comparisons that ignore case and accents. */
const normalizeText = (text: string): string =>
	text
		.toLowerCase()
		.normalize("NFKD")
		.replace(/[\u0300-\u036f]/g, "");

function matchesFilter(article: HTMLElement, terms: readonly string[], status: string): boolean {
	if (status && status !== article.dataset.status) return false;
	if (terms.length > 0 && !searchTextCache.has(article))
		searchTextCache.set(article, normalizeText(article.textContent));
	return terms.every((term) => searchTextCache.get(article)?.includes(term));
}

function showList(): void {
	const { q, status } = readViewState();
	const terms = normalizeText(q).match(/\S+/g) ?? [];
	for (const group of queryElements(".group")) {
		const items = queryElements("li", group);
		for (const item of items) {
			const article = articlesById.get(getElement(".row", item).dataset.id ?? "") as HTMLElement;
			item.hidden = !matchesFilter(article, terms, status);
		}
		const visibleCount = items.filter(({ hidden }) => !hidden).length;
		for (const counter of queryElements(`#${group.id} .amount, [data-jump=${group.id.replace("group-", "")}] strong`))
			counter.textContent = visibleCount.toLocaleString("en");
		group.hidden = visibleCount === 0;
	}
	getElement("#nothing").hidden = queryElements(".group").some(({ hidden }) => !hidden);
	restoreListView();
}

function showHandoff(id: string): void {
	for (const article of articlesById.values()) article.classList.toggle("chosen", article.id === id);
	restoreDetailView();
}

initializeNavigation({ showList, showHandoff });
updateRelativeTimes();
setInterval(updateRelativeTimes, 60_000);
