// The dashboard's model: an indexed overview of the local and team shelves.

import { queryGit, splitOutputLines } from "../git/exec.ts";
import { isCurrentUser, type ShelfContext } from "../shelf/context.ts";
import {
	deriveStatus,
	findSuccessorId,
	findUnconfirmedSend,
	getChangedPaths,
	getHandoffStatus,
	getSender,
	type Handoff,
} from "../shelf/handoff.ts";
import { isSameProject, type Person } from "../shelf/identity.ts";
import { filterPathClaimingHandoffs } from "../shelf/news.ts";
import { sortNewestFirst } from "../shelf/query.ts";
import type { HandoffListing } from "../shelf/store.ts";
import { foldText, stripControlCharacters } from "../utils/text.ts";
import { getDisplayStatus, STATUS_LABELS } from "./status.ts";

/** For each path, `findOverlaps` considers only this many of the newest handoffs. */
const MAX_CLAIMS_PER_PATH = 10;

/** The number of commits whose authors supply the names of recipients. It limits the time in a large repository. */
const MAX_AUTHOR_COMMITS = 2000;

/** Lists the authors of the project's newest commits, with duplicates. Resolves to none outside a repository. */
export async function listRecentAuthors({ cwd }: ShelfContext): Promise<Person[]> {
	const format = ["--no-show-signature", "--format=%aE%x00%aN", `--max-count=${MAX_AUTHOR_COMMITS}`];
	const log = await queryGit(cwd, "log", ...format, "--branches", "--remotes", "HEAD", "--");
	return splitOutputLines(log ?? "").map((line) => {
		const [email = "", name = ""] = line.split("\0");
		return { name: stripControlCharacters(name), email };
	});
}

/** Another open handoff, and the changed paths that it has in common with a given handoff. */
export interface PathOverlap {
	readonly other: Handoff;
	readonly paths: readonly string[];
}

/** An immutable listing of both shelves, with queries for names, chains and overlapping paths. */
export class ShelfOverview {
	readonly shelfContext: ShelfContext;
	/** Sorted newest first. */
	readonly handoffs: readonly Handoff[];
	/** Messages about handoffs or stores that could not be read. */
	readonly problems: readonly string[];
	readonly #handoffsById: ReadonlyMap<string, Handoff>;
	readonly #authors: readonly Person[];
	/** The newest child of each handoff. Built on first use, as are the next two indexes. */
	#childByParentId: Map<string | undefined, Handoff> | undefined;
	#claimsByPath: Map<string, Handoff[]> | undefined;
	#namesByAddress: Map<string, string> | undefined;

	/** `authors`, newest first, supply the names of recipients who have caused no event yet. */
	constructor(shelfContext: ShelfContext, { handoffs, problems }: HandoffListing, authors: readonly Person[] = []) {
		this.#authors = authors;
		this.shelfContext = shelfContext;
		this.handoffs = sortNewestFirst(handoffs);
		this.problems = problems;
		this.#handoffsById = new Map(handoffs.map((handoff) => [handoff.id, handoff]));
	}

	findHandoff(id: string): Handoff | undefined {
		return this.#handoffsById.get(id);
	}

	/** Returns "you" for the current user. Otherwise returns the name that is known for `address`, or `address`. */
	getDisplayName({ events }: Handoff, address = ""): string {
		if (isCurrentUser(this.shelfContext, address)) return "you";
		const key = address.toLowerCase();
		const eventAuthor = events.find(({ by }) => by.email.toLowerCase() === key)?.by;
		if (eventAuthor?.name) return eventAuthor.name;
		this.#namesByAddress ??= new Map(
			[...this.handoffs.flatMap((handoff) => handoff.events.map(({ by }) => by)), ...this.#authors.toReversed()].map(
				({ name, email }) => [email.toLowerCase(), name],
			),
		);
		return this.#namesByAddress.get(key) || address;
	}

	/** Returns a short phrase with the status and the people involved, such as "Taken by you". */
	describeStatus(handoff: Handoff): string {
		const status = getDisplayStatus(this.shelfContext, handoff);
		const { statusEvent } = deriveStatus(handoff);
		const getName = (address?: string): string => this.getDisplayName(handoff, address);
		if (findUnconfirmedSend(handoff)) return `Not confirmed as sent to ${getName(statusEvent.to)}`;
		if (status === "sent") return `Sent to ${getName(handoff.to ?? statusEvent.to)}`;
		if (status !== "waiting")
			return `${STATUS_LABELS[status].replace(/^./, (letter) => letter.toUpperCase())} by ${getName(statusEvent.by.email)}`;
		if (!handoff.to) return "On your shelf";
		const recipientClause = isCurrentUser(this.shelfContext, handoff.to) ? "" : ` to ${getName(handoff.to)}`;
		return `From ${getName(getSender(handoff).email)}${recipientClause}`;
	}

	#getSearchText(handoff: Handoff): string {
		const { id, title, project, note = "", branch = "", events } = handoff;
		let text = `${id} ${title} ${getHandoffStatus(handoff)} ${this.describeStatus(handoff)} ${project.name} ${note}`;
		text += ` ${branch} ${getChangedPaths(handoff).join(" ")}`;
		for (const { by, to, text: message = "" } of events)
			text += ` ${by.name} ${by.email} ${message} ${to ? `${to} ${this.getDisplayName(handoff, to)}` : ""}`;
		return foldText(text);
	}

	/**
	 * Returns the handoffs whose metadata, thread or row contains all whitespace-separated terms of `query`, ignoring
	 * case and accents.
	 */
	searchHandoffs(query = ""): readonly Handoff[] {
		const terms = foldText(query).match(/\S+/g);
		if (!terms) return this.handoffs;
		return this.handoffs.filter((handoff) => {
			const searchText = this.#getSearchText(handoff);
			return terms.every((term) => searchText.includes(term));
		});
	}

	/**
	 * Returns the ids in the chain of `handoff`, oldest first: its ancestors, itself and its descendants. Follows the
	 * newest child where there are several, and stops at a cycle.
	 */
	getChainIds(handoff: Handoff): string[] {
		this.#childByParentId ??= new Map(this.handoffs.toReversed().map((candidate) => [candidate.parent, candidate]));
		const ancestorIds = new Set([handoff.id]);
		for (let id = handoff.parent; id && !ancestorIds.has(id); id = this.findHandoff(id)?.parent) ancestorIds.add(id);
		const ids = new Set([...ancestorIds].reverse());
		for (
			let child = this.#childByParentId.get(handoff.id);
			child && !ids.has(child.id);
			child = this.#childByParentId.get(child.id)
		) {
			ids.add(child.id);
		}
		return [...ids];
	}

	#indexClaimsByPath(): Map<string, Handoff[]> {
		const claims = new Map<string, Handoff[]>();
		for (const handoff of filterPathClaimingHandoffs(this.shelfContext, this.handoffs)) {
			for (const path of getChangedPaths(handoff)) claims.getOrInsert(path, []).push(handoff);
		}
		return claims;
	}

	/**
	 * Returns the open handoffs that claim paths of `handoff`, newest first for each path. Returns none if `handoff` is
	 * closed, has a successor or belongs to another project.
	 */
	findOverlaps(handoff: Handoff): PathOverlap[] {
		this.#claimsByPath ??= this.#indexClaimsByPath();
		const isOpen = getHandoffStatus(handoff) !== "done" && !findSuccessorId(handoff);
		if (!isOpen || !isSameProject(handoff.project, this.shelfContext.project)) return [];
		const pathsByHandoff = new Map<Handoff, string[]>();
		for (const path of getChangedPaths(handoff)) {
			for (const other of this.#claimsByPath.get(path)?.slice(0, MAX_CLAIMS_PER_PATH) ?? []) {
				if (other.id !== handoff.id) pathsByHandoff.getOrInsert(other, []).push(path);
			}
		}
		return [...pathsByHandoff].map(([other, paths]) => ({ other, paths }));
	}
}
