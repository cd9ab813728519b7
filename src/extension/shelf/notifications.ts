// Polls the team remote, and notifies the user of waiting handoffs and news.

import { setTimeout as sleep } from "node:timers/promises";
import { createShelfContext, type ShelfContext } from "../../shelf/context.ts";
import { formatHandoffSummary } from "../../shelf/format.ts";
import {
	deriveStatus,
	getHandoffStatus,
	getLastEvent,
	type Handoff,
	RECENT_HANDOFF_AGE_MS,
} from "../../shelf/handoff.ts";
import {
	consumeNews,
	deleteSettledSnapshots,
	describeNews,
	getPathsHeldByOthers,
	type NewsItem,
} from "../../shelf/news.ts";
import { deleteClosedHandoffFiles, filterWaitingForUser } from "../../shelf/query.ts";
import { formatOmittedCount, formatPreview } from "../../utils/text.ts";
import type { Session } from "../session.ts";
import { PathClaimWatcher, watchSentFiles } from "./path-claims.ts";

/**
 * How long the start-up notice waits for the remote, so that one notice covers local and team handoffs. A prompt ends
 * that wait early. After this timeout, path claims are taken from the cached listing.
 */
const REMOTE_TIMEOUT_MS = 1500;
const POLL_INTERVAL_MS = 5 * 60_000;
/** A prompt also triggers a poll, if the last one is at least this old. */
const MIN_POLL_INTERVAL_MS = 60_000;
const MAX_NEWS_ITEMS = 4;
const WIDGET_KEY = "handoff-news";

function formatWaitingNotice([newest, ...older]: readonly Handoff[]): string {
	if (!newest) return "";
	const summary = formatPreview(formatHandoffSummary(newest), 100);
	return older.length === 0
		? `A handoff waits (${summary}). /takeover ${newest.id}`
		: `${older.length + 1} handoffs wait, the newest ${newest.id} (${summary}). /takeover lists them.`;
}

function formatNewsNotice(news: readonly NewsItem[]): string {
	const items = describeNews(news, 80);
	if (items.length === 0) return "";
	const overflowSuffix = formatOmittedCount(items.length - MAX_NEWS_ITEMS, "; ");
	return `News: ${items.slice(0, MAX_NEWS_ITEMS).join("; ")}${overflowSuffix}. /sh-reply shows a thread.`;
}

/**
 * Watches the team remote for one session. Poll errors are ignored, because the user did not request the poll and
 * /takeover reports them.
 */
class TeamWatcher {
	readonly #session: Session;
	readonly #shutdownController = new AbortController();
	readonly #announcedKeys = new Set<string>();
	/** The notices shown above the editor until the user's next input or shelf action. */
	#widgetLines: string[] = [];
	#claimWatcher: PathClaimWatcher | undefined;
	/** When the last poll ended, in epoch milliseconds. Infinity during a poll, so that no second one starts. */
	#lastPollAt = 0;

	constructor(session: Session) {
		this.#session = session;
		const timer = setInterval(() => this.#pollIfStale(), POLL_INTERVAL_MS).unref();
		session.pi.on("agent_start", () => this.#pollIfStale());
		session.pi.on("input", ({ source }) => {
			if (source !== "extension") this.clearWidget();
		});
		session.pi.on("session_shutdown", () => {
			clearInterval(timer);
			this.#shutdownController.abort();
		});
	}

	/** Creates a shelf context. Each poll needs a new one, because `teamRemote` may have changed. */
	openContext(): Promise<ShelfContext> {
		const { dataDirectory, ctx } = this.#session;
		const { signal } = this.#shutdownController;
		return createShelfContext(dataDirectory, ctx.cwd, "pi", { signal, isBackground: true });
	}

	/** Lists the team's handoffs and updates the path claims. Undefined if there is no remote or the request fails. */
	async pollRemote(shelfContext: ShelfContext): Promise<Handoff[] | undefined> {
		this.#lastPollAt = Infinity;
		try {
			const { root } = shelfContext;
			const teamStore = await shelfContext.getTeamStore();
			if (!teamStore || !root) return undefined;
			this.#claimWatcher ??= new PathClaimWatcher(this.#session, root);
			const claimWatcher = this.#claimWatcher;
			const pendingListing = teamStore.list().catch(() => undefined);
			const timelyListing = await Promise.race([pendingListing, sleep(REMOTE_TIMEOUT_MS, undefined, { ref: false })]);
			if (!timelyListing) claimWatcher.updateClaims(getPathsHeldByOthers(shelfContext, teamStore.listCached()));
			const handoffs = (await pendingListing)?.handoffs;
			if (handoffs) {
				deleteSettledSnapshots(shelfContext.dataDirectory, root, handoffs);
				claimWatcher.updateClaims(getPathsHeldByOthers(shelfContext, handoffs));
				await deleteClosedHandoffFiles(shelfContext, handoffs);
			}
			return handoffs;
		} catch {
			return undefined;
		} finally {
			this.#lastPollAt = Date.now();
		}
	}

	#pollIfStale(): void {
		if (!this.#claimWatcher || Date.now() - this.#lastPollAt < MIN_POLL_INTERVAL_MS) return;
		this.openContext()
			.then(async (shelfContext) => this.announceUpdates(shelfContext, (await this.pollRemote(shelfContext)) ?? []))
			.catch(() => {});
	}

	/**
	 * Shows one notice with the news and waiting handoffs in `handoffs`, if there are any. A waiting handoff is announced
	 * once per session and status change.
	 */
	announceUpdates(
		shelfContext: ShelfContext,
		handoffs: readonly Handoff[],
		occasion: "start" | "sessionSwitch" | "later" = "later",
	): void {
		const session = this.#session;
		if (!session.isOpen || !session.ctx.hasUI) return;
		const getAnnouncementKey = (handoff: Handoff) => `${handoff.id} ${deriveStatus(handoff).statusEvent.at}`;
		const isRecent = (handoff: Handoff) => Date.parse(getLastEvent(handoff).at) >= Date.now() - RECENT_HANDOFF_AGE_MS;
		// Declined handoffs are excluded here, because the news reports them.
		const waitingHandoffs = filterWaitingForUser(shelfContext, handoffs).filter(
			(handoff) =>
				getHandoffStatus(handoff) === "waiting" &&
				isRecent(handoff) &&
				!this.#announcedKeys.has(getAnnouncementKey(handoff)),
		);
		for (const handoff of waitingHandoffs) this.#announcedKeys.add(getAnnouncementKey(handoff));
		const line = [
			formatNewsNotice(consumeNews(shelfContext, handoffs)),
			occasion === "sessionSwitch" ? "" : formatWaitingNotice(waitingHandoffs),
		]
			.join(" ")
			.trim();
		if (line && (occasion === "start" || session.ctx.mode !== "tui")) session.notifyUser(line);
		else if (line) this.#appendToWidget(line);
	}

	/** Adds `line` to the widget. In the terminal, a notice would replace the previous one, which may be unread. */
	#appendToWidget(line: string): void {
		this.#widgetLines = [...this.#widgetLines, line];
		this.#session.ctx.ui.setWidget(WIDGET_KEY, [this.#widgetLines.join("\n")]);
	}

	clearWidget(): void {
		if (this.#widgetLines.length === 0) return;
		this.#widgetLines = [];
		this.#session.ctx.ui.setWidget(WIDGET_KEY, undefined);
	}
}

const watchers = new WeakMap<Session, TeamWatcher>();

function getWatcher(session: Session): TeamWatcher {
	return watchers.getOrInsertComputed(session, () => new TeamWatcher(session));
}

/**
 * Clears the notices and polls again, because a shelf action may have changed claims or used a remote for the first
 * time.
 */
export function refreshAfterShelfAction(session: Session): void {
	const watcher = getWatcher(session);
	watcher.clearWidget();
	watcher.openContext().then(
		(shelfContext) => watcher.pollRemote(shelfContext),
		() => {},
	);
}

/**
 * Starts the notifications about waiting handoffs, news and claimed paths for the lifetime of `session`. Never rejects
 * or delays a prompt. `isSuccessor` is true for a session that a handoff has just opened.
 */
export async function startShelfNotifications(session: Session, isSuccessor: boolean): Promise<void> {
	try {
		const watcher = getWatcher(session);
		const agentStarted = new Promise<undefined>((resolve) => session.pi.on("agent_start", () => resolve(undefined)));
		const shelfContext = await watcher.openContext();
		const { hasUI } = session.ctx;
		if (shelfContext.root && hasUI) watchSentFiles(session, shelfContext.root);
		const firstPoll = watcher.pollRemote(shelfContext);
		// After a session switch, show only news. The switch report has already told the user what comes next.
		if (isSuccessor) return watcher.announceUpdates(shelfContext, (await firstPoll) ?? [], "sessionSwitch");
		const localHandoffs = hasUI
			? (await shelfContext.localStore.list(Date.now() - RECENT_HANDOFF_AGE_MS)).handoffs
			: [];
		const teamHandoffs = await Promise.race([
			firstPoll,
			agentStarted,
			sleep(REMOTE_TIMEOUT_MS, undefined, { ref: false }),
		]);
		watcher.announceUpdates(shelfContext, [...localHandoffs, ...(teamHandoffs ?? [])], "start");
		if (!teamHandoffs) watcher.announceUpdates(shelfContext, (await firstPoll) ?? []);
	} catch {
		// The session may have closed before the remote responded.
	}
}
