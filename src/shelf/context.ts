// Creates the ShelfContext that every shelf action takes, and checks the current user's role in a handoff.

import { importModule } from "../utils/lazy-import.ts";
import { ConflictError } from "./errors.ts";
import type { GitStore } from "./git-store.ts";
import { findRemoteConnection } from "./git-transport.ts";
import { getHandoffStatus, getHolderAddress, type Handoff, type ShelfEvent } from "./handoff.ts";
import { type Checkout, getCurrentUser, getUserAddresses, identifyCheckout } from "./identity.ts";
import { LocalStore } from "./local-store.ts";
import { type Actor, createStatusConflict } from "./store.ts";

/** The current user, their checkout, and the local and team stores for one working directory. */
export interface ShelfContext extends Checkout, Actor {
	/** The `handoff/` directory in Pi's agent directory. */
	readonly dataDirectory: string;
	readonly cwd: string;
	/** The user's e-mail addresses in lower case: the git author address and its `.mailmap` equivalent. */
	readonly addresses: readonly string[];
	/** Aborts pending operations on the team remote. */
	readonly signal?: AbortSignal;
	/** The problems so far that did not stop an action, such as a damaged file. */
	readonly warnings: ReadonlySet<string>;
	addWarning(message: string): void;
	readonly localStore: LocalStore;
	/** Resolves to the team's store, or to undefined if `teamRemote` is not set. Rejects if the settings are invalid. */
	getTeamStore(): Promise<GitStore | undefined>;
}

export interface ShelfContextOptions {
	/** Aborts pending operations on the team remote. */
	readonly signal?: AbortSignal;
	/** True for polling that the user did not request, during which git must not start a credential prompt. */
	readonly isBackground?: boolean;
	/** Receives each new entry of the context's `warnings`. */
	readonly onWarning?: (message: string) => void;
}

async function resolveUser(cwd: string): Promise<Pick<ShelfContext, "by" | "addresses">> {
	const author = await getCurrentUser(cwd);
	return { by: author, addresses: await getUserAddresses(author, cwd) };
}

/**
 * Identifies the user and the checkout at `cwd`. `via` is the interface that is recorded in new events. The team store
 * and its module are loaded on the first `getTeamStore` call.
 */
export async function createShelfContext(
	dataDirectory: string,
	cwd: string,
	via: Actor["via"],
	options: ShelfContextOptions = {},
): Promise<ShelfContext> {
	const [checkout, user] = await Promise.all([identifyCheckout(cwd), resolveUser(cwd)]);
	const warnings = new Set<string>();
	const onWarning = (message: string): void => {
		if (!warnings.has(message)) options.onWarning?.(message);
		warnings.add(message);
	};
	let teamStorePromise: Promise<GitStore | undefined> | undefined;
	const getTeamStore = () => {
		teamStorePromise ??= findRemoteConnection(dataDirectory, cwd, checkout.root).then(async (connection) => {
			if (!connection) return undefined;
			const { GitStore } = await importModule(() => import("./git-store.ts"));
			return new GitStore(dataDirectory, connection.url, { ...connection, ...options, onWarning });
		});
		return teamStorePromise;
	};
	return {
		...checkout,
		...user,
		via,
		dataDirectory,
		cwd,
		signal: options.signal,
		warnings,
		addWarning: onWarning,
		localStore: new LocalStore(dataDirectory, { project: checkout.project, onWarning }),
		getTeamStore,
	};
}

/** Returns whether `address` is one of the current user's addresses, ignoring case. */
export function isCurrentUser({ addresses }: ShelfContext, address: string | undefined): boolean {
	return address !== undefined && addresses.includes(address.toLowerCase());
}

/** Returns true for a local handoff, and for a team handoff on which the user must act next. */
export function isHeldByUser(context: ShelfContext, handoff: Handoff): boolean {
	return !handoff.to || isCurrentUser(context, getHolderAddress(handoff));
}

/** Returns whether the user is the one who is expected to take `handoff`. */
export function isTakeableByUser(context: ShelfContext, handoff: Handoff): boolean {
	return ["waiting", "declined"].includes(getHandoffStatus(handoff)) && isHeldByUser(context, handoff);
}

/** Returns whether the current user caused the event or is its recipient. */
export function involvesCurrentUser(context: ShelfContext, { by, to }: ShelfEvent): boolean {
	return isCurrentUser(context, by.email) || isCurrentUser(context, to);
}

/** Throws a ConflictError unless the current user holds `handoff`. `action` completes the error's "Only they can". */
export function assertUserIsHolder(context: ShelfContext, handoff: Handoff, action: string): void {
	const holder = getHolderAddress(handoff);
	if (isCurrentUser(context, holder)) return;
	if (getHandoffStatus(handoff) === "claimed") throw createStatusConflict(handoff);
	throw new ConflictError(`Handoff ${handoff.id} is assigned to ${holder}. Only they can ${action}.`, {
		handoffId: handoff.id,
	});
}
