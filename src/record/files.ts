// Combines tool activity, git status and file timestamps to determine which changes belong to the work.

import { dirname, resolve } from "node:path";
import { fingerprintFile } from "../git/baseline.ts";
import type { GitChange, Workspace } from "../git/repository.ts";
import type { FileUse, StoredRecord } from "../transcript/record-format.ts";
import { getStoredRecord, type Turn } from "../transcript/types.ts";
import { selectWithinBudget } from "../utils/truncate.ts";
import { findWriteTargets } from "./shell-analysis.ts";
import { mergeFileUses, toDisplayPath } from "./tool-activity.ts";

const MAX_FILES = 1000;
/** The tolerance for a lagging file system clock, and for a formatter that runs just after an edit. */
const TIME_TOLERANCE_MS = 50;

/** The files of the workspace, grouped by their relation to the work. */
export interface ClassifiedFiles {
	/** Files that were read or changed during the work, least significant first. */
	readonly used: readonly FileUse[];
	/** Files whose uncommitted changes predate the work. The agent should not commit or revert them. */
	readonly earlier: readonly string[];
	/** Deleted files whose time of deletion is unknown. */
	readonly undated: readonly string[];
}

/** One level of a tree of paths and globs. A path is compared only with the branches that its parents match. */
class TargetNode {
	isTarget = false;
	readonly #literalChildren = new Map<string, TargetNode>();
	readonly #globChildren = new Map<string, [RegExp, TargetNode]>();

	add([segment, ...segments]: readonly string[]): void {
		if (segment === undefined) this.isTarget = true;
		else this.#getChild(segment).add(segments);
	}

	/** Returns true if the path with these `segments`, or one of its parent directories, is a target. */
	matchesPath(segments: readonly string[], index = 0): boolean {
		const segment = segments[index];
		if (this.isTarget || segment === undefined) return this.isTarget;
		return (
			this.#literalChildren.get(segment)?.matchesPath(segments, index + 1) ||
			this.#globChildren
				.values()
				.some(([pattern, child]) => pattern.test(segment) && child.matchesPath(segments, index + 1))
		);
	}

	/** A segment with many wildcards is taken literally, because its pattern could backtrack for a long time. */
	#getChild(segment: string): TargetNode {
		const parts = segment.split("*");
		if (parts.length === 1 || parts.length > 4)
			return this.#literalChildren.getOrInsertComputed(segment, () => new TargetNode());
		return this.#globChildren.getOrInsertComputed(segment, () => [
			new RegExp(`^${parts.map(RegExp.escape).join(".*")}$`),
			new TargetNode(),
		])[1];
	}
}

/**
 * Returns a predicate that tests whether a path or one of its parent directories matches a path or glob in `targets`.
 */
function createTargetMatcher(targets: readonly string[]): (path: string) => boolean {
	const root = new TargetNode();
	for (const target of targets) root.add(target === "." ? [] : target.split("/"));
	return (path) => root.matchesPath(path.split("/"));
}

/**
 * Returns the time intervals in which no tool can have run. Returns none if there are background jobs, or if the
 * session has no start entry, because timestamps are reliable only in a session observed from its start.
 */
function getIdleIntervals(turns: readonly Turn[], { jobs, start }: StoredRecord): [from: number, to: number][] {
	if (jobs.length > 0 || !turns.some(({ type }) => type === "start")) return [];
	const activeTurns = turns.filter(({ type }) => ["prompt", "reply", "result", "userCommand"].includes(type));
	const sessionStartedAt = turns.find(getStoredRecord)?.timestamp ?? start.at;
	const firstActivity = activeTurns.find(({ type }) => type !== "prompt");
	const intervals = activeTurns.flatMap((turn, index): [number, number][] => {
		const nextTurn = activeTurns[index + 1];
		const startsIdleInterval = turn.type === "reply" && turn.calls.length === 0 && nextTurn?.type !== "userCommand";
		return startsIdleInterval
			? [[turn.timestamp, (nextTurn?.timestamp ?? Number.POSITIVE_INFINITY) - TIME_TOLERANCE_MS]]
			: [];
	});
	return firstActivity?.type === "reply" && sessionStartedAt < firstActivity.timestamp
		? [[sessionStartedAt, firstActivity.timestamp - TIME_TOLERANCE_MS], ...intervals]
		: intervals;
}

/** Classifies the files in `record` and the changes that git reports in `workspace`. */
export function classifyFiles(record: StoredRecord, turns: readonly Turn[], workspace: Workspace): ClassifiedFiles {
	const { cwd, repository, getFileInfo } = workspace;
	const { start } = record;
	const startedAt = start.earliest ?? start.at;
	const uncommittedAtStart = start.uncommitted && new Set(start.uncommitted);
	const targets = [
		...new Set(record.commands.flatMap(({ command, tool }) => (tool ? [] : findWriteTargets(command)))),
	].map((path) => toDisplayPath(path, cwd));
	const isTarget = createTargetMatcher(targets);
	// A record that was built in another directory has absolute paths.
	const recordedFiles = record.files.map((file) => ({ ...file, path: toDisplayPath(file.path, cwd) }));
	const recordedFilesByPath = new Map(recordedFiles.map((file) => [file.path, file]));
	const deletedBeforeStart =
		start.deleted && new Set(start.deleted.map((path) => resolve(repository?.root ?? cwd, path)));
	const lastCommandAt = record.commands.reduce((latest, { at }) => Math.max(latest, at), 0) + TIME_TOLERANCE_MS;
	const idleIntervals = getIdleIntervals(turns, record);

	/**
	 * Returns true if `path` changed after the work began. A move or a mode change updates only the ctime. Backup tools
	 * do too, so the ctime counts only if it is no later than the last command or a command targeted the path.
	 */
	const hasChangedSinceStart = (path: string): boolean => {
		const { modifiedAt = 0, changedAt = 0 } = getFileInfo(path) ?? {};
		return modifiedAt >= startedAt || (changedAt >= startedAt && (changedAt <= lastCommandAt || isTarget(path)));
	};
	/** Uses the list of deletions from the start entry if there is one, else the nearest existing directory's mtime. */
	const classifyDeletion = (path: string): keyof ClassifiedFiles => {
		if (deletedBeforeStart) return deletedBeforeStart.has(resolve(cwd, path)) ? "earlier" : "used";
		let directory = dirname(resolve(cwd, path));
		while (!getFileInfo(directory) && directory !== dirname(directory)) directory = dirname(directory);
		if ((getFileInfo(directory)?.modifiedAt ?? 0) < startedAt) return "earlier";
		return isTarget(path) || recordedFilesByPath.has(path) ? "used" : "undated";
	};
	const classifyChange = (path: string, { committed }: GitChange): keyof ClassifiedFiles => {
		if (committed || recordedFilesByPath.get(path)?.changed) return "used";
		if (!getFileInfo(path)) return classifyDeletion(path);
		const isChanged = uncommittedAtStart
			? !uncommittedAtStart.has(fingerprintFile(resolve(cwd, path)) ?? "")
			: hasChangedSinceStart(path);
		return isChanged ? "used" : "earlier";
	};
	/** Returns "others" for a change made while the agent was idle, in this or an earlier session, otherwise "git". */
	const getChangeSource = (path: string, { committed }: GitChange): FileUse["source"] => {
		const changedAt = getFileInfo(path)?.changedAt ?? 0;
		const recordedFile = recordedFilesByPath.get(path);
		if (committed || isTarget(path) || (recordedFile?.changed && recordedFile.source !== "others")) return "git";
		const isStillExternal = recordedFile?.source === "others" && changedAt < (turns[0]?.timestamp ?? 0);
		return isStillExternal || idleIntervals.some(([from, to]) => from < changedAt && changedAt < to) ? "others" : "git";
	};

	const lists = { used: [] as FileUse[], earlier: [] as string[], undated: [] as string[] };
	// Untracked files come first and so are dropped first: a build can create thousands of them.
	for (const change of (repository?.changes ?? []).toSorted((a, b) => Number(b.untracked) - Number(a.untracked))) {
		const path = toDisplayPath(change.path, cwd);
		const category = classifyChange(path, change);
		if (category === "used") lists.used.push({ path, changed: true, source: getChangeSource(path, change) });
		else lists[category].push(path);
	}
	// Checks command targets on disk, because git does not report ignored files or files outside the repository.
	const writtenPaths = targets.filter((path) => getFileInfo(path)?.isFile && hasChangedSinceStart(path));
	// Drops recorded entries that came from git, which was queried again above, and tool arguments that are not files.
	const toolFiles = recordedFiles.filter(({ path, source }) =>
		source === "tool" ? getFileInfo(path)?.isFile : !source || !repository,
	);
	const updatedToolFiles = toolFiles.map((file) =>
		file.source === "tool" && hasChangedSinceStart(file.path) ? { path: file.path, changed: true } : file,
	);
	const used = mergeFileUses([
		...lists.used,
		...writtenPaths.map((path) => ({ path, changed: true })),
		...updatedToolFiles,
	]);
	return { ...lists, used };
}

/**
 * Selects up to `MAX_FILES` files. Changes that only git reports rank below other changes and above unchanged files.
 */
export function limitFiles({ used }: ClassifiedFiles): FileUse[] {
	return selectWithinBudget(
		used,
		MAX_FILES,
		() => 1,
		({ changed, source }) => (source === "git" ? 1 : changed ? 2 : 0),
	);
}
