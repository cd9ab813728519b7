// Polls the local and team shelves, and provides the snapshots from which the page is rendered.

import type { ShelfContext } from "../shelf/context.ts";
import type { GitStore } from "../shelf/git-store.ts";
import type { Handoff } from "../shelf/handoff.ts";
import type { Person } from "../shelf/identity.ts";
import { mergeListings, reconcileLocalListing } from "../shelf/query.ts";
import type { HandoffListing, ShelfStore } from "../shelf/store.ts";
import { getErrorMessage } from "../utils/errors.ts";
import { listRecentAuthors, ShelfOverview } from "./state.ts";

/** The ratio of a read's duration to the TTL of its result, before the TTL is clamped to the limits below. */
const MAX_READ_TIME_RATIO = 1 / 15;
const MIN_TTL_MS = 1000;
const MAX_TTL_MS = 30_000;

/**
 * Caches an asynchronous value and reads it again on the first access after it expires. The TTL grows with the duration
 * of the read, so a slow source is read less often. Concurrent callers share a pending read.
 */
export class PolledValue<Value> {
	readonly #readValue: () => Promise<Value>;
	#result: Promise<Value> | undefined;
	#expiresAt = 0;

	constructor(readValue: () => Promise<Value>) {
		this.#readValue = readValue;
	}

	getValue(): Promise<Value> {
		if (this.#result && performance.now() < this.#expiresAt) return this.#result;
		const startedAt = performance.now();
		const result = this.#readValue().finally(() => {
			if (this.#result !== result) return;
			const ttlMs = (performance.now() - startedAt) / MAX_READ_TIME_RATIO;
			this.#expiresAt = performance.now() + Math.min(Math.max(ttlMs, MIN_TTL_MS), MAX_TTL_MS);
		});
		this.#expiresAt = Infinity;
		this.#result = result;
		return result;
	}

	/** Makes the next `getValue` call start a new read. */
	invalidate(): void {
		this.#result = undefined;
	}
}

/** The result of the most recent read of the team remote. */
interface RemoteState {
	readonly shelfContext: ShelfContext;
	readonly store: GitStore | undefined;
	readonly listing: HandoffListing;
	/** True while `listing` comes from the local cache, until the first read of the remote succeeds or fails. */
	readonly isFromCache?: boolean;
}

/** The state of both shelves from which one response is rendered. */
export interface ShelfSnapshot {
	readonly overview: ShelfOverview;
	/** True until the first read of the team remote succeeds or fails. */
	readonly isFromCache: boolean;
	readonly hasTeamRemote: boolean;
	/** Returns the store that contains `handoff`. */
	getStore(handoff: Handoff): ShelfStore;
}

/** Polls both shelves on demand. It has no timer, so polling stops when no page requests snapshots. */
export class ShelfWatcher {
	readonly #localListing: PolledValue<HandoffListing>;
	readonly #remotePoll: PolledValue<RemoteState>;
	readonly #authors: Promise<Person[]>;
	#remoteState: RemoteState;
	#snapshotCache: { localListing: HandoffListing; remoteState: RemoteState; snapshot: ShelfSnapshot } | undefined;
	#latestRemoteRead: Promise<RemoteState> | undefined;

	private constructor(openShelfContext: () => Promise<ShelfContext>, remoteState: RemoteState) {
		this.#remoteState = remoteState;
		this.#authors = listRecentAuthors(remoteState.shelfContext);
		this.#localListing = new PolledValue(() => remoteState.shelfContext.localStore.list());
		this.#remotePoll = new PolledValue(() => this.#readRemote(openShelfContext));
	}

	/** Creates a watcher with the cached listing of the team remote. */
	static async start(openShelfContext: () => Promise<ShelfContext>): Promise<ShelfWatcher> {
		const shelfContext = await openShelfContext();
		const store = await shelfContext.getTeamStore().catch(() => undefined);
		const listing = { handoffs: store?.listCached() ?? [], problems: [] };
		return new ShelfWatcher(openShelfContext, { shelfContext, store, listing, isFromCache: store !== undefined });
	}

	/** The context of the most recent read. */
	get shelfContext(): ShelfContext {
		return this.#remoteState.shelfContext;
	}

	/** Lists the team remote. Never rejects: on an error, returns the previous handoffs with the error as a problem. */
	async #readRemote(openShelfContext: () => Promise<ShelfContext>): Promise<RemoteState> {
		try {
			const shelfContext = await openShelfContext();
			const store = await shelfContext.getTeamStore();
			const listing = (await store?.list()) ?? { handoffs: [], problems: [] };
			// The next read of the local shelf has the result.
			await reconcileLocalListing(shelfContext, listing, await this.#localListing.getValue());
			return { shelfContext, store, listing };
		} catch (error) {
			const { shelfContext, store, listing } = this.#remoteState;
			return { shelfContext, store, listing: { handoffs: listing.handoffs, problems: [getErrorMessage(error)] } };
		}
	}

	async #refreshRemote(): Promise<void> {
		const remoteRead = this.#remotePoll.getValue();
		this.#latestRemoteRead = remoteRead;
		const remoteState = await remoteRead;
		// Discard a stale result if a newer read has started.
		if (this.#latestRemoteRead === remoteRead) this.#remoteState = remoteState;
	}

	/** Returns the current snapshot. The remote is refreshed in the background and is never awaited. */
	async getSnapshot(): Promise<ShelfSnapshot> {
		void this.#refreshRemote();
		const [localListing, authors] = await Promise.all([this.#localListing.getValue(), this.#authors]);
		const remoteState = this.#remoteState;
		if (this.#snapshotCache?.localListing === localListing && this.#snapshotCache.remoteState === remoteState)
			return this.#snapshotCache.snapshot;
		const snapshot: ShelfSnapshot = {
			overview: new ShelfOverview(remoteState.shelfContext, mergeListings(remoteState.listing, localListing), authors),
			hasTeamRemote: remoteState.store !== undefined,
			isFromCache: remoteState.isFromCache ?? false,
			getStore: ({ to }) => (to && remoteState.store) || remoteState.shelfContext.localStore,
		};
		this.#snapshotCache = { localListing, remoteState, snapshot };
		return snapshot;
	}

	/** Refreshes the listings after an action on a handoff, so that the next snapshot includes its result. */
	async handleChange({ to }: Handoff): Promise<void> {
		this.#localListing.invalidate();
		if (!to) return;
		this.#remotePoll.invalidate();
		await this.#refreshRemote();
	}
}
