// The routes of the page, and of the fragments that its script requests: the list, one handoff and a send's review.

import { Hono } from "hono";
import { NotFoundError } from "../shelf/errors.ts";
import { importModule } from "../utils/lazy-import.ts";
import { readHandoffContents } from "./api.ts";
import type { PendingSends } from "./confirmation.ts";
import { getDisplayStatus, type HandoffGroup } from "./status.ts";
import { ACTION_DIALOG, renderControls, renderHandoff } from "./views/detail.ts";
import { renderHandoffList } from "./views/list.ts";
import { html, loadAssets, type Markup, renderPage } from "./views/page.ts";
import { renderReview } from "./views/review.ts";
import { PolledValue, type ShelfWatcher } from "./watcher.ts";

/** Rows per group before the first click on "Show more". */
const INITIAL_ROW_COUNT = 20;
const ROW_COUNT_INCREMENT = 100;
const ACTION_SHORTCUTS = [
	["r", "Write a reply"],
	["Ctrl Enter", "Submit the reply or the note"],
	["s", "Send or pass on"],
	["d", "Decline"],
	["c", "Close as done"],
] as const;

/** Loaded lazily, because the session parsers would delay the server's start. */
const importSessions = () => importModule(() => import("./sessions.ts"));

/**
 * Creates a function that renders the list for the query parameters `q` and `status`. Each `more=GROUP` parameter
 * raises that group's row limit by `ROW_COUNT_INCREMENT`.
 */
function createListRenderer(watcher: ShelfWatcher): (url: string) => Promise<Markup> {
	const sessionProgram = new PolledValue(async () =>
		(await importSessions()).findNewestSessionProgram(watcher.shelfContext),
	);
	return async (url) => {
		const query = new URL(url).searchParams;
		const { overview, isFromCache, hasTeamRemote } = await watcher.getSnapshot();
		const status = query.get("status");
		const matchingHandoffs = overview
			.searchHandoffs(query.get("q") ?? "")
			.filter((handoff) => !status || getDisplayStatus(overview.shelfContext, handoff) === status);
		const getRowLimit = (group: HandoffGroup): number =>
			INITIAL_ROW_COUNT +
			ROW_COUNT_INCREMENT * query.getAll("more").filter((expandedGroup) => expandedGroup === group).length;
		const notice = isFromCache ? "Fetching from the team remote…" : undefined;
		const isEmpty = overview.handoffs.length === 0 && !isFromCache;
		const setup = isEmpty ? { hasTeamRemote, sessionProgram: await sessionProgram.getValue() } : undefined;
		return renderHandoffList(overview, matchingHandoffs, { getRowLimit, notice, setup });
	};
}

/** Creates a source of the detail pane's markup for the handoff `id`. It reads the session names only once. */
function createDetailSource(watcher: ShelfWatcher, id: string): PolledValue<Markup> {
	let sessionNames: ReadonlyMap<string, string> | undefined;
	return new PolledValue(async () => {
		const { overview, getStore } = await watcher.getSnapshot();
		const { shelfContext } = overview;
		const handoff = overview.findHandoff(id);
		if (!handoff) throw new NotFoundError(`There is no handoff ${id} on your shelf or on the team's remote.`);
		const contents = await readHandoffContents(shelfContext, getStore(handoff), handoff);
		if (handoff.sessions.length > 0) sessionNames ??= (await importSessions()).readSessionNames(shelfContext, handoff);
		return renderHandoff(overview, handoff, { ...contents, sessionNames }, renderControls(overview, handoff));
	});
}

export function createPageRoutes(watcher: ShelfWatcher, pendingSends: PendingSends): Hono {
	const baseAssets = loadAssets("requests", "storage", "toast", "composer", "dialog", "live");
	const assets = { ...baseAssets, contentSecurityPolicy: `${baseAssets.contentSecurityPolicy}; connect-src 'self'` };
	const renderList = createListRenderer(watcher);
	let cachedDetail: { key: string; markup: PolledValue<Markup> } | undefined;

	return new Hono()
		.get("/", async (context) => {
			const list = await renderList(context.req.url);
			const { project, by } = watcher.shelfContext;
			const subtitle = html`${project.name} · ${by.name}`;
			context.header("Content-Security-Policy", `${assets.contentSecurityPolicy}; frame-ancestors 'none'`);
			return context.html(renderPage({ assets, subtitle, list, shortcuts: ACTION_SHORTCUTS, dialogs: ACTION_DIALOG }));
		})
		.get("/page/list", async (context) => context.html(await renderList(context.req.url)))
		.get("/page/handoffs/:id", async (context) => {
			const id = context.req.param("id");
			// A new event changes the key and is rendered at once. Other changes, such as in the checkout, appear when the
			// cached markup expires.
			const key = `${id} ${(await watcher.getSnapshot()).overview.findHandoff(id)?.events.length}`;
			if (cachedDetail?.key !== key) cachedDetail = { key, markup: createDetailSource(watcher, id) };
			return context.html(await cachedDetail.markup.getValue());
		})
		.get("/page/proposals/:id", (context) => context.html(renderReview(pendingSends.get(context.req.param("id")))));
}
