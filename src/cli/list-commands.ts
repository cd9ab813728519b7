// The `list` and `news` commands, and the ids for shell completion. Unlike shelf-commands.ts, they load no actions.

import type { ShelfContext } from "../shelf/context.ts";
import {
	formatHandoffLine,
	formatUntrustedNotice,
	NO_WAITING_HANDOFFS_MESSAGE,
	toHandoffJson,
	wrapUntrustedText,
} from "../shelf/format.ts";
import { getDisplayedStatus, type Handoff, MAX_NOTE_LENGTH } from "../shelf/handoff.ts";
import { isSameProject } from "../shelf/identity.ts";
import { consumeNews, describeNews } from "../shelf/news.ts";
import {
	filterWaitingForUser,
	listAllHandoffs,
	listTeamHandoffs,
	listWaitingHandoffs,
	mergeListings,
	sortNewestFirst,
} from "../shelf/query.ts";
import { stripControlCharacters } from "../utils/text.ts";
import { type OutputOptions, writeStderr, writeStdout } from "./terminal.ts";

function formatDetailedLine(handoff: Handoff): string {
	return `${getDisplayedStatus(handoff).padEnd(8)}  ${formatHandoffLine(handoff)} (${handoff.project.name})`;
}

/** Prints the handoffs that wait for the user in this project, or with `all` every handoff. */
export async function printHandoffList(
	shelfContext: ShelfContext,
	{ all, json }: OutputOptions & { readonly all?: boolean },
): Promise<void> {
	const listing = await (all ? listAllHandoffs : listWaitingHandoffs)(shelfContext);
	const handoffs = all ? sortNewestFirst(listing.handoffs) : listing.handoffs;
	writeStderr(listing.problems.join("\n"));
	if (json) return writeStdout(JSON.stringify(handoffs.map(toHandoffJson)));
	if (handoffs.length === 0) return writeStdout(all ? "The shelf is empty." : NO_WAITING_HANDOFFS_MESSAGE);
	return writeStdout(stripControlCharacters(handoffs.map(all ? formatDetailedLine : formatHandoffLine).join("\n")));
}

/** Lists this project's handoffs for shell completion, from the cached team listing and without network access. */
export async function listCompletableHandoffs(shelfContext: ShelfContext, commandName: string): Promise<Handoff[]> {
	const teamListing = { handoffs: (await shelfContext.getTeamStore())?.listCached() ?? [], problems: [] };
	const { handoffs } = mergeListings(teamListing, await shelfContext.localStore.list());
	if (commandName === "take") return filterWaitingForUser(shelfContext, handoffs);
	return sortNewestFirst(handoffs.filter(({ project }) => isSameProject(project, shelfContext.project)));
}

/** Prints the unread events of teammates, and marks them as read. */
export async function printNews(shelfContext: ShelfContext, { json }: OutputOptions): Promise<void> {
	const { handoffs, problems } = await listTeamHandoffs(shelfContext);
	writeStderr(problems.join("\n"));
	const items = consumeNews(shelfContext, handoffs);
	if (json) {
		const data = items.map(({ handoff, event }) => ({ notice: formatUntrustedNotice(handoff), id: handoff.id, event }));
		return writeStdout(JSON.stringify(data));
	}
	if (items.length === 0) return writeStdout("There is no news.");
	return writeStdout(
		wrapUntrustedText("This is news from teammates.", describeNews(items, MAX_NOTE_LENGTH).join("\n")),
	);
}
