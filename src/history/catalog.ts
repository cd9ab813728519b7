// Catalogs the entries of a chain's sessions under unique ids, and renders the lists `words`, `files`, `commands` and
// `notes`.

import { resolve } from "node:path";
import { collectNumberedNotes } from "../dossier/collect-notes.ts";
import { formatCommandLine, formatMessageLine, renderNoteList } from "../dossier/sections.ts";
import { truncateCommand } from "../record/commands.ts";
import { collectToolActivity, mergeFileUses, toDisplayPath } from "../record/tool-activity.ts";
import { extractUserMessages } from "../record/user-messages.ts";
import type { Redact } from "../redaction/redactor.ts";
import { LIST_ROLES, ROLE_TITLES } from "../templates/roles.ts";
import type { AncestorSession, ChainLink } from "../transcript/ancestors.ts";
import type { RecordedMessage, StoredRecord } from "../transcript/record-format.ts";
import type { SessionListing } from "../transcript/registry.ts";
import { createLinearTree, isForkOf, type SessionTree } from "../transcript/session-tree.ts";
import { createRecordTurn, getStoredRecord, type Turn } from "../transcript/types.ts";
import { formatSection } from "../utils/markdown.ts";
import { formatCutMarker } from "../utils/truncate.ts";
import { extractNotePassages } from "./note-passages.ts";
import { extractPassages, isCommandOutput, isGoalPassage, type Passage } from "./passages.ts";

/** The session whose history is searched or read. */
export interface CurrentSession {
	readonly tree: SessionTree;
	readonly branch: readonly Turn[];
	/** The ids of the entries that are no longer in the model's context. */
	readonly hiddenEntryIds: readonly string[];
	/** False if the session is created from the record of a shelved handoff. */
	readonly isLive: boolean;
	/** The project's sessions, newest first, if they are searched in addition to the chain. */
	readonly projectSessions?: readonly SessionListing[];
}

/** Creates a session that holds only `record`, and so has the history that the taker of its handoff would have. */
export function createSessionFromRecord(record: StoredRecord): CurrentSession {
	const turns = [createRecordTurn(record)];
	return {
		tree: createLinearTree({ file: undefined, cwd: process.cwd(), turns }),
		branch: turns,
		hiddenEntryIds: [],
		isLive: false,
	};
}

/** One session of the chain, prepared for search. */
export interface HistorySource {
	/** The label in results, such as "session 2 of 5". */
	readonly name: string;
	readonly tree: SessionTree;
	readonly passages: readonly Passage[];
	/** The turns that led to the current session. All other turns in `tree` count as abandoned. */
	readonly branch: readonly Turn[];
	/**
	 * Returns true if a later fork also has the entry. The fork's copy is then used, because only the fork records
	 * whether the entry was later abandoned or edited.
	 */
	readonly isInFork: SessionTree["hasEntry"];
}

const passagesByTree = new WeakMap<SessionTree, readonly Passage[]>();

/** Labels a prompt from someone else's session file, so that it is not attributed to the user. */
function markAsForeign(passage: Passage): Passage {
	return passage.kind === "prompt" ? { ...passage, speaker: "someone else's message, not the user's words" } : passage;
}

function getCachedPassages(tree: SessionTree, isForeign = false): readonly Passage[] {
	return passagesByTree.getOrInsertComputed(tree, ({ turns }) =>
		isForeign ? extractPassages(turns).map(markAsForeign) : extractPassages(turns),
	);
}

/**
 * Returns the turns of an earlier session that led to `nextTree`. A session file does not record which branch `/tree`
 * selected, so the branch is inferred from the message and reply ids in the record that was handed off.
 */
function findHandedOffBranch({ tree, isForeign }: AncestorSession, nextTree: SessionTree): readonly Turn[] {
	// A fork has its own copy of the turns that it kept, and has abandoned all the others.
	if (isForkOf(tree, nextTree)) return [];
	const record = nextTree.turns
		.flatMap((turn) => (turn.type === "record" ? turn.record : []))
		.find(({ chain }) => chain.length > 0 && resolve(chain.at(-1) as string) === tree.file);
	// The record of a foreign session lists none of its messages, so it cannot identify the branch.
	if (!record || isForeign) return tree.getBranch();
	const recordedIds = new Set([...record.words.map(({ id }) => id), record.lastReply?.id]);
	const anchorId = tree.turns.findLast(({ id }) => recordedIds.has(id))?.id;
	const branch = tree.getBranch(anchorId);
	const findTurnIndex = (id: string | undefined): number => branch.findIndex((turn) => turn.id === id);
	// A record always includes the newest typed message, so a typed message after the anchor was not handed off.
	const unrecordedMessage = extractUserMessages(branch.slice(findTurnIndex(anchorId) + 1)).userMessages.find(
		({ kind }) => kind === "typed",
	);
	return unrecordedMessage ? branch.slice(0, findTurnIndex(unrecordedMessage.id)) : branch;
}

/** A session of the project that is outside the chain. */
export interface OtherSession {
	readonly link: AncestorSession;
	readonly title: string;
}

/**
 * Returns a source for each of `otherSessions`, then one for each readable session of `chain`, oldest first, and then
 * one for the current session.
 */
export function buildSources(
	chain: readonly ChainLink[],
	{ tree, branch, isLive }: CurrentSession,
	otherSessions: readonly OtherSession[],
): HistorySource[] {
	// The paths in a shelved record are relative to the working directory of the session that wrote it.
	const cwd = (!isLive && chain.findLast((link) => "tree" in link)?.tree.cwd) || tree.cwd;
	const name = isLive ? "this session" : "the handoff";
	const earlierTurns = chain.flatMap((link) =>
		"tree" in link && !link.isForeign ? link.tree.turns.filter(getStoredRecord) : [],
	);
	const passages = [...getCachedPassages(tree), ...extractNotePassages(branch, earlierTurns)];
	const sources: HistorySource[] = [{ name, tree: { ...tree, cwd }, passages, branch, isInFork: () => false }];
	const prependSource = (link: AncestorSession, label: string, linkBranch: readonly Turn[]): void => {
		const forks = sources.filter((laterSource) => isForkOf(link.tree, laterSource.tree));
		const remarks = [link.tree.agentName, link.isForeign && "someone else's file, and not the user's words"].filter(
			Boolean,
		);
		sources.unshift({
			name: `${label}${remarks.length > 0 ? ` (${remarks.join("; ")})` : ""}`,
			tree: link.tree,
			passages: getCachedPassages(link.tree, link.isForeign),
			branch: linkBranch,
			isInFork: (entry) => forks.some((fork) => fork.tree.hasEntry(entry)),
		});
	};
	for (const [index, link] of [...chain.entries()].reverse()) {
		if ("problem" in link) continue;
		const label = `session ${index + 1} of ${chain.length + Number(isLive)}`;
		prependSource(link, label, findHandedOffBranch(link, (sources[0] as HistorySource).tree));
	}
	for (const { link, title } of otherSessions.toReversed()) prependSource(link, title, link.tree.getBranch());
	return sources;
}

type PassageGroup = readonly [Passage, ...Passage[]];

/** The content that one id addresses: a session entry or a goal. */
export interface HistoryItem {
	/** Unique across the chain. A duplicate of an earlier id has a suffix, as in `ID~2`. */
	readonly id: string;
	readonly source: HistorySource;
	readonly passages: PassageGroup;
	/** True if the item is not on the branch that led to the current session. */
	readonly isAbandoned: boolean;
	/** The item's index in the whole chain. A later item has a higher number. */
	readonly sequenceNumber: number;
	/** For a command's output, the id of the newest run of that command, if it ran again later. */
	readonly latestRunId?: string;
}

export interface HistoryCatalog {
	/** Omits passages that duplicate an item of another session. */
	readonly itemByPassage: ReadonlyMap<Passage, HistoryItem>;
	/** The items by their id without the `~N` suffix, oldest first. That id is unique only within one session file. */
	readonly itemsById: ReadonlyMap<string, readonly HistoryItem[]>;
}

type MutableItem = { -readonly [Field in keyof HistoryItem]: HistoryItem[Field] };

/** Groups consecutive passages that have the same `id` and `entryId`. */
function* groupPassages(passages: readonly Passage[]): Generator<PassageGroup> {
	for (let start = 0, end = 1; start < passages.length; start = end++) {
		const { id, entryId } = passages[start] as Passage;
		while (passages[end]?.id === id && passages[end]?.entryId === entryId) end++;
		yield passages.slice(start, end) as [Passage, ...Passage[]];
	}
}

/** Returns true if `goal` is a copy of the item's goal. A later record may hold a truncated copy. */
function isSameGoal({ passages: [original] }: HistoryItem, goal: Passage): boolean {
	return isGoalPassage(goal) && (goal.text === original.text || goal.text.includes(formatCutMarker(goal.id)));
}

/** Sets `latestRunId` on each command output that has a later run on a branch that was not abandoned. */
function markRepeatedCommands(items: readonly MutableItem[]): void {
	const latestRunIds = new Map<string | undefined, string>();
	for (const item of items.toReversed()) {
		const [output] = item.passages;
		if (!isCommandOutput(output)) continue;
		item.latestRunId = latestRunIds.get(output.subject);
		if (!item.latestRunId && !item.isAbandoned) latestRunIds.set(output.subject, item.id);
	}
}

/**
 * Creates one item with a unique id for each entry and goal. Entries that a fork repeats, and goals that later records
 * repeat, are cataloged once. If different entries have the same id, the oldest keeps it, so that ids stay stable as
 * the current session grows.
 */
export function buildCatalog(sources: readonly HistorySource[]): HistoryCatalog {
	const items: MutableItem[] = [];
	const itemByPassage = new Map<Passage, HistoryItem>();
	const itemsById = new Map<string, MutableItem[]>();
	for (const source of sources) {
		const branchTurnIds = new Set(source.branch.map(({ id }) => id));
		for (const passages of groupPassages(source.passages)) {
			const [firstPassage] = passages;
			if (source.isInFork({ id: firstPassage.entryId, timestamp: firstPassage.timestamp })) continue;
			const isAbandoned = !branchTurnIds.has(firstPassage.entryId);
			const sameIdItems = itemsById.get(firstPassage.id) ?? [];
			const sameGoal = sameIdItems.find((other) => isSameGoal(other, firstPassage));
			if (sameGoal) {
				sameGoal.isAbandoned &&= isAbandoned;
				continue;
			}
			const id = firstPassage.id + (sameIdItems.length ? `~${sameIdItems.length + 1}` : "");
			const item = { id, source, passages, isAbandoned, sequenceNumber: items.length };
			items.push(item);
			itemsById.set(firstPassage.id, [...sameIdItems, item]);
			for (const passage of passages) itemByPassage.set(passage, item);
		}
	}
	markRepeatedCommands(items);
	return { itemByPassage, itemsById };
}

/** Returns the item with this `id`, and the items of other sessions whose ids differ only in the `~N` suffix. */
export function findItem(
	{ itemsById }: HistoryCatalog,
	id: string,
): { item: HistoryItem; sameIdItems: HistoryItem[] } | undefined {
	const items = itemsById.get(id.replace(/~\d+$/, "")) ?? [];
	const item = items.find((candidate) => candidate.id === id);
	return item && { item, sameIdItems: items.filter((candidate) => candidate !== item) };
}

interface HistoryList {
	readonly title: string;
	renderText(sources: readonly HistorySource[], catalog: HistoryCatalog, redact: Redact): string;
}

/**
 * Returns the user messages on a source's branch, numbered as in a dossier, and adds their ids to `seenIds`. Messages
 * that exist only in a record are included: goals, and the messages of a session whose file is lost.
 */
function collectUserMessages({ branch }: HistorySource, seenIds: Set<string>): RecordedMessage[] {
	const messagesById = new Map(extractUserMessages(branch).userMessages.map((message) => [message.id, message]));
	const messages: RecordedMessage[] = [];
	let messageNumber = 0;
	for (const turn of branch) {
		const record = getStoredRecord(turn);
		const message = messagesById.get(turn.id);
		if (record) messageNumber = record.places + (turn.type === "summary" ? 0 : messageNumber);
		const turnMessages = message
			? [{ ...message, place: ++messageNumber }]
			: (record?.words.filter(({ id }) => !seenIds.has(id)) ?? []);
		for (const turnMessage of turnMessages) {
			messages.push(turnMessage);
			seenIds.add(turnMessage.id);
		}
	}
	return messages;
}

const messageList: HistoryList = {
	title: "all that the user said, in order; later words win; ? marks a message of unknown origin",
	renderText(sources, _catalog, redact) {
		const seenIds = new Set<string>();
		const formatLine = ({ after, ...message }: RecordedMessage): string =>
			formatMessageLine({
				...message,
				text: redact(message.text),
				after: after && { ...after, text: redact(after.text) },
			});
		return sources
			.map((source) =>
				formatSection(`In ${source.name}`, collectUserMessages(source, seenIds).map(formatLine).join("\n")),
			)
			.join("");
	},
};

const fileList: HistoryList = {
	title: "every path read or changed, the latest last",
	renderText(sources) {
		const currentDirectory = (sources.at(-1) as HistorySource).tree.cwd;
		const uses = sources.flatMap(({ tree: { turns, cwd } }) => {
			const { files: usedFiles, skills } = collectToolActivity(turns, cwd);
			const recordedFiles = turns.flatMap((turn) => getStoredRecord(turn)?.files ?? []);
			const allFiles = [
				...recordedFiles,
				...skills.map(({ path }) => ({ path, changed: false })),
				...usedFiles.filter(({ source }) => !source),
			];
			return allFiles.map(({ path, changed }) => ({
				path: toDisplayPath(resolve(cwd, path), currentDirectory),
				changed,
			}));
		});
		const mergedUses = mergeFileUses(uses);
		const formatPaths = (changed: boolean): string =>
			mergedUses.flatMap((use) => (use.changed === changed ? [`- ${use.path}`] : [])).join("\n");
		return formatSection("Changed", formatPaths(true)) + formatSection("Read", formatPaths(false));
	},
};

const commandList: HistoryList = {
	title: "every shell command and call of an unknown tool, in order; an id reads the whole command and its output",
	renderText(sources, { itemsById }, redact) {
		const formatCommands = (source: HistorySource): string[] =>
			collectToolActivity(source.tree.turns, source.tree.cwd).commands.flatMap((run) => {
				// An entry that a fork repeats is cataloged under one source only.
				const item = itemsById.get(run.id)?.find((candidate) => candidate.source === source);
				if (!item) return [];
				const line = formatCommandLine({ ...run, command: truncateCommand(run, redact), output: "", stale: false });
				return [`${line}; id ${item.id}${item.isAbandoned ? "; on an abandoned branch" : ""}`];
			});
		return sources.map((source) => formatSection(`In ${source.name}`, formatCommands(source).join("\n"))).join("");
	},
};

const noteList: HistoryList = {
	title: "every numbered note that holds",
	renderText(sources) {
		const { entries } = collectNumberedNotes((sources.at(-1) as HistorySource).branch).notes;
		return LIST_ROLES.map((list) => formatSection(ROLE_TITLES[list], renderNoteList(list, entries, entries))).join("");
	},
};

/**
 * The reserved ids that return a list for the whole chain. A dossier's cut markers name them where items are omitted.
 */
export const HISTORY_LISTS: ReadonlyMap<string, HistoryList> = new Map(
	Object.entries({ words: messageList, files: fileList, commands: commandList, notes: noteList }),
);
