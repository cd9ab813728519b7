// Lists, filters and looks up handoffs across the local store and the team store.

import { getErrorMessage } from "../utils/errors.ts";
import { formatPreview } from "../utils/text.ts";
import { involvesCurrentUser, isTakeableByUser, type ShelfContext } from "./context.ts";
import { BadRequestError, NotFoundError } from "./errors.ts";
import { findUnconfirmedSend, getHandoffStatus, getLastEvent, HANDOFF_ID_PATTERN, type Handoff } from "./handoff.ts";
import { describeProjectLocation, isSameProject, sharesProjectKey } from "./identity.ts";
import { hasUnknownStatus } from "./placeholders.ts";
import { confirmLateSend, hasAbandonedSend, recordSendOutcome } from "./send-attempts.ts";
import type { HandoffListing, ShelfStore } from "./store.ts";

/** A handoff and the store that it was read from. */
export interface LocatedHandoff {
	readonly store: ShelfStore;
	readonly handoff: Handoff;
}

/** Returns a copy of `handoffs`, sorted by the time of the last event in descending order. */
export function sortNewestFirst(handoffs: readonly Handoff[]): Handoff[] {
	return handoffs
		.map((handoff) => ({ handoff, timestamp: Date.parse(getLastEvent(handoff).at) }))
		.sort((a, b) => b.timestamp - a.timestamp)
		.map(({ handoff }) => handoff);
}

/**
 * Lists the team store. A failure is returned in `problems`, so that callers can still show the local handoffs. Rejects
 * only if `context.signal` is aborted.
 */
export async function listTeamHandoffs(context: ShelfContext): Promise<HandoffListing> {
	try {
		return (await (await context.getTeamStore())?.list()) ?? { handoffs: [], problems: [] };
	} catch (error) {
		if (context.signal?.aborted) throw error;
		return { handoffs: [], problems: [getErrorMessage(error)] };
	}
}

/** Lists the handoffs of all projects in both stores. */
export async function listAllHandoffs(context: ShelfContext): Promise<HandoffListing> {
	const [teamListing, localListing] = await Promise.all([listTeamHandoffs(context), context.localStore.list()]);
	return mergeListings(teamListing, await reconcileLocalListing(context, teamListing, localListing));
}

/** Deletes the working files of those `teamHandoffs` that are done, since anyone may have closed them. Never rejects. */
export async function deleteClosedHandoffFiles(
	{ localStore }: ShelfContext,
	teamHandoffs: readonly Handoff[],
): Promise<void> {
	const closedIds = teamHandoffs.filter((handoff) => getHandoffStatus(handoff) === "done").map(({ id }) => id);
	if (closedIds.length === 0) return;
	try {
		for (const id of localStore.listIdsWithWorkingFiles().intersection(new Set(closedIds))) {
			const localHandoff = await localStore.get(id);
			if (!localHandoff || mayBeOnRemote(localHandoff)) localStore.deleteWorkingFiles(id);
		}
	} catch {
		// A read-only shelf must remain readable.
	}
}

/**
 * Applies `teamListing` to the local store: resolves unconfirmed sends, and deletes the files of closed handoffs.
 * Resolves to the updated `localListing`.
 */
export async function reconcileLocalListing(
	context: ShelfContext,
	teamListing: HandoffListing,
	localListing: HandoffListing,
): Promise<HandoffListing> {
	if (teamListing.handoffs.length === 0 && teamListing.problems.length > 0) return localListing;
	await deleteClosedHandoffFiles(context, teamListing.handoffs);
	const handoffs = [...localListing.handoffs];
	for (const [index, handoff] of handoffs.entries()) {
		const hasArrivedLate = mayArriveLate(handoff) && teamListing.handoffs.some(({ id }) => id === handoff.id);
		// The lookup records the outcome of the send.
		if (hasArrivedLate || findUnconfirmedSend(handoff))
			handoffs[index] = (await findHandoff(context, handoff.id).catch(() => ({ handoff }))).handoff;
	}
	return { ...localListing, handoffs };
}

/** Returns whether a local handoff waits again after a send. A slow remote may have completed that push since. */
function isReturnedAfterSend(localHandoff: Handoff): boolean {
	return localHandoff.events.some(({ attempt }) => attempt) && getHandoffStatus(localHandoff) === "waiting";
}

/** Like `isReturnedAfterSend`, but false once the push is known to have arrived. */
function mayArriveLate(localHandoff: Handoff): boolean {
	return isReturnedAfterSend(localHandoff) && getLastEvent(localHandoff).type !== "confirmed";
}

/** Returns whether the team's copy of a local handoff, if there is one, has its current state. */
function mayBeOnRemote(localHandoff: Handoff): boolean {
	return (
		getHandoffStatus(localHandoff) === "sent" || hasUnknownStatus(localHandoff) || isReturnedAfterSend(localHandoff)
	);
}

/** Merges two listings by id. The team's copy replaces a local one that was sent; otherwise the local one wins. */
export function mergeListings(teamListing: HandoffListing, localListing: HandoffListing): HandoffListing {
	const teamHandoffsById = new Map(teamListing.handoffs.map((handoff) => [handoff.id, handoff]));
	const localHandoffs = localListing.handoffs.filter((handoff) => {
		if (mayBeOnRemote(handoff)) return !teamHandoffsById.has(handoff.id);
		teamHandoffsById.delete(handoff.id);
		return true;
	});
	return {
		handoffs: [...localHandoffs, ...teamHandoffsById.values()],
		problems: [...localListing.problems, ...teamListing.problems],
	};
}

/** Returns the current project's handoffs with status `waiting`, for any recipient. */
export function filterWaitingInProject({ project }: ShelfContext, handoffs: readonly Handoff[]): Handoff[] {
	return handoffs.filter(
		(handoff) => getHandoffStatus(handoff) === "waiting" && isSameProject(handoff.project, project),
	);
}

/**
 * Returns the current project's handoffs that wait for the current user, newest first. A declined handoff waits for its
 * sender.
 */
export function filterWaitingForUser(context: ShelfContext, handoffs: readonly Handoff[]): Handoff[] {
	return sortNewestFirst(
		handoffs.filter((handoff) => isTakeableByUser(context, handoff) && isSameProject(handoff.project, context.project)),
	);
}

/** Lists the handoffs that wait for the current user. `allHandoffs` is the unfiltered listing. */
export async function listWaitingHandoffs(
	context: ShelfContext,
): Promise<HandoffListing & { readonly allHandoffs: readonly Handoff[] }> {
	const { handoffs, problems } = await listAllHandoffs(context);
	return { handoffs: filterWaitingForUser(context, handoffs), problems, allHandoffs: handoffs };
}

/**
 * Resolves user input to a full id. An abbreviation needs at least four characters of the part after the date. Rejects
 * if it matches no handoff or several. A full id is returned without checking that it exists.
 */
export async function resolveHandoffId(context: ShelfContext, idOrPrefix: string): Promise<string> {
	const normalizedId = idOrPrefix.trim().toLowerCase();
	if (HANDOFF_ID_PATTERN.test(normalizedId)) return normalizedId;
	const candidates = /^(\d{8}-)?[0-9a-f]{4,8}$/.test(normalizedId) ? (await listAllHandoffs(context)).handoffs : [];
	const matchingIds = candidates
		.map(({ id }) => id)
		.filter((id) => id.startsWith(normalizedId) || id.split("-")[1]?.startsWith(normalizedId));
	if (matchingIds.length > 1)
		throw new BadRequestError(
			`"${normalizedId}" matches ${matchingIds.length} handoffs, such as ${matchingIds[0]} and ${matchingIds[1]}. Give more characters of the id.`,
		);
	if (!matchingIds[0])
		throw new NotFoundError(
			`There is no handoff "${formatPreview(idOrPrefix, 60)}". \`pi-handoff list --all\` shows the ids.`,
			{ query: idOrPrefix },
		);
	return matchingIds[0];
}

/**
 * Looks up a handoff, and rejects with a NotFoundError if neither store has it. The remote is queried only if the local
 * store lacks the handoff or has sent it. An unconfirmed send that the remote does not have becomes `waiting` again.
 */
export async function findHandoff(context: ShelfContext, idOrPrefix: string): Promise<LocatedHandoff> {
	const id = await resolveHandoffId(context, idOrPrefix);
	const localHandoff = await context.localStore.get(id);
	if (localHandoff && !mayBeOnRemote(localHandoff)) return { store: context.localStore, handoff: localHandoff };
	const teamStore = await context.getTeamStore();
	// Evaluated before the query, because a push may complete and its process end during it.
	const isAbandoned = localHandoff && teamStore && hasAbandonedSend(localHandoff, teamStore);
	const teamHandoff = await teamStore?.get(id).catch((error) => {
		if (!localHandoff || !isReturnedAfterSend(localHandoff) || context.signal?.aborted) throw error;
	});
	if (teamStore && teamHandoff) {
		if (localHandoff && (isAbandoned || mayArriveLate(localHandoff)))
			await confirmLateSend(context, localHandoff, teamHandoff);
		await deleteClosedHandoffFiles(context, [teamHandoff]);
		return { store: teamStore, handoff: teamHandoff };
	}
	if (isAbandoned)
		return { store: context.localStore, handoff: await recordSendOutcome(context, localHandoff, "released") };
	if (localHandoff) return { store: context.localStore, handoff: localHandoff };
	const remoteClause = teamStore ? ` or on ${teamStore.displayUrl}` : ", and no teamRemote is set for this directory";
	throw new NotFoundError(`There is no handoff ${id} on the shelf${remoteClause}.`, { query: id });
}

/** Like `findHandoff`, but falls back to the sender's local copy if the remote fails, with the error in `problem`. */
export async function findHandoffForDisplay(
	context: ShelfContext,
	idOrPrefix: string,
): Promise<LocatedHandoff & { readonly problem?: string }> {
	const id = await resolveHandoffId(context, idOrPrefix);
	return findHandoff(context, id).catch(async (error) => {
		const handoff = await context.localStore.get(id);
		if (!handoff) throw error;
		return { store: context.localStore, handoff, problem: getErrorMessage(error) };
	});
}

/**
 * Throws a BadRequestError if the handoff belongs to another project. `action` is a capitalized verb, such as "Take".
 */
export function assertSameProject(context: ShelfContext, { id, project }: Handoff, action: string): void {
	if (isSameProject(project, context.project)) return;
	const forkHint = sharesProjectKey(project, context.project, "root")
		? " If this repository is a fork of that one, link them with: git remote add upstream URL"
		: "";
	throw new BadRequestError(
		`Handoff ${id} belongs to another repository. ${action} it in ${describeProjectLocation(project)}.${forkHint}`,
	);
}

/** Returns the current project's team handoffs that involve the current user and are not done, newest first. */
export function filterOpenThreads(context: ShelfContext, handoffs: readonly Handoff[]): Handoff[] {
	const isOpen = (handoff: Handoff) =>
		handoff.to && getHandoffStatus(handoff) !== "done" && isSameProject(handoff.project, context.project);
	return sortNewestFirst(
		handoffs.filter(
			(handoff) => isOpen(handoff) && handoff.events.some((event) => involvesCurrentUser(context, event)),
		),
	);
}
