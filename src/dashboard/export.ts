// Renders the dashboard as one read-only HTML file, for `pi-handoff view`.

import type { Handoff } from "../shelf/handoff.ts";
import { formatCount, formatUtcTime } from "../utils/text.ts";
import type { ShelfOverview } from "./state.ts";
import { renderHandoff } from "./views/detail.ts";
import { renderHandoffList } from "./views/list.ts";
import { html, loadAssets, renderPage } from "./views/page.ts";

/** Renders a self-contained page with `visibleHandoffs`. `documents` maps a handoff's id to its Markdown. */
export function renderStaticPage(
	overview: ShelfOverview,
	visibleHandoffs: readonly Handoff[],
	documents: ReadonlyMap<string, string>,
): string {
	const totalCount = overview.handoffs.length;
	const notice =
		totalCount > visibleHandoffs.length
			? `The newest ${visibleHandoffs.length} are here. Increase --limit to export more.`
			: undefined;
	return renderPage({
		assets: loadAssets("static"),
		subtitle: html`${formatCount(totalCount, "handoff")} at ${formatUtcTime(new Date().toISOString())}`,
		list: renderHandoffList(overview, visibleHandoffs, { notice }),
		handoffs: visibleHandoffs.map((handoff) =>
			renderHandoff(overview, handoff, { document: documents.get(handoff.id) }),
		),
	});
}
