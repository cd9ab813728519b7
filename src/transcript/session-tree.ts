// A session with all of its branches, for reading history and detecting forks.

import type { Transcript, Turn, TurnMetadata } from "./types.ts";

/** All branches of a session. A `Transcript` has only the active branch. */
export interface SessionTree extends Pick<Transcript, "file" | "cwd"> {
	/** The display name of the agent program. Unset for Pi. */
	readonly agentName?: string;
	/** The session file from which this session was forked or handed off. */
	readonly parentFile?: string;
	/** The number of lines that could not be parsed. */
	readonly damagedLineCount: number;
	/** The turns of all branches, in file order. */
	readonly turns: readonly Turn[];
	/** The first entry. A fork has the same first entry as its parent. */
	readonly root: TurnMetadata | undefined;
	/** Returns true if the session has an entry with this id and timestamp, even one that produces no turn. */
	hasEntry(entry: TurnMetadata): boolean;
	/** Returns the newest branch that contains the turn `id`, or the newest branch if `id` is omitted. */
	getBranch(id?: string): readonly Turn[];
}

/** Returns a predicate that tests whether `entries` contains an entry with the same id and timestamp. */
export function createEntryMatcher(entries: readonly TurnMetadata[]): SessionTree["hasEntry"] {
	const timestampsById = new Map(entries.map(({ id, timestamp }) => [id, timestamp]));
	return ({ id, timestamp }) => Object.is(timestampsById.get(id), timestamp);
}

/** Creates a tree whose only branch is `turns`. */
export function createLinearTree({ file, cwd, turns }: Pick<Transcript, "file" | "cwd" | "turns">): SessionTree {
	return {
		file,
		cwd,
		damagedLineCount: 0,
		turns,
		root: turns[0],
		hasEntry: createEntryMatcher(turns),
		getBranch: () => turns,
	};
}

/** Returns true if the second session is a fork of `ancestor`, i.e. its first entry is also in `ancestor`. */
export function isForkOf(ancestor: SessionTree, { root }: SessionTree): boolean {
	return root !== undefined && ancestor.hasEntry(root);
}

/** Returns `tree` with `transform` applied to its turns and to each of its branches. */
export function mapTreeTurns(tree: SessionTree, transform: (turns: readonly Turn[]) => readonly Turn[]): SessionTree {
	const turns = transform(tree.turns);
	const getBranch = (id?: string): readonly Turn[] => {
		const branch = tree.getBranch(id);
		return branch === tree.turns ? turns : transform(branch);
	};
	return { ...tree, turns, getBranch };
}
