// Runs `git status` and parses its output.

import { type GitOptions, runGit, splitNulFields } from "./exec.ts";
import { PathList } from "./path-list.ts";

/** A tracked path with uncommitted changes. */
export interface StatusEntry {
	/** The path relative to the repository root. */
	readonly path: string;
	readonly isUnmerged: boolean;
	readonly isSubmodule: boolean;
}

export interface GitStatus {
	/** The hash of HEAD. Undefined before the first commit. */
	readonly commit?: string;
	/** Undefined if HEAD is detached. */
	readonly branch?: string;
	/** A renamed file has two entries: one for the old path and one for the new. */
	readonly tracked: readonly StatusEntry[];
	/** The sorted paths of the untracked files, relative to the repository root. A repository has a trailing slash. */
	readonly untracked: PathList;
}

/** Returns the tracked paths with changes, followed by the untracked paths. */
export function listStatusPaths({ tracked, untracked }: GitStatus): string[] {
	return tracked.map(({ path }) => path).concat(untracked.toArray());
}

const STATUS_ARGS = ["--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "--untracked-files=all", "-z"];
/** The number of space-separated fields before the path of a tracked file, by porcelain v2 entry type. */
const FIELD_COUNT_BEFORE_PATH: Readonly<Record<string, number>> = { "1": 8, u: 10 };

function parseStatusEntry(line: string): StatusEntry | undefined {
	const fieldCount = FIELD_COUNT_BEFORE_PATH[line.charAt(0)];
	if (!fieldCount) return undefined;
	const fields = line.split(" ");
	const [entryType, , submoduleState = ""] = fields;
	const path = fields.slice(fieldCount).join(" ");
	return { path, isUnmerged: entryType === "u", isSubmodule: submoduleState.startsWith("S") };
}

/** Splits `text` before its first entry with `prefix`, into the preceding text and the list of those entries. */
function splitAtEntries(text: string, prefix: string): [precedingText: string, paths: PathList] {
	const separator = `\0${prefix} `;
	const index = text.indexOf(separator);
	const end = index < 0 ? text.length : index;
	return [text.slice(0, end), new PathList(text.slice(end), separator)];
}

/** Parses the output of `git status` with `STATUS_ARGS`. `ignored` is empty without `--ignored`. */
function parseStatus(output: string): { status: GitStatus; ignored: PathList } {
	// Git prints the headers, then the tracked, the untracked and the ignored entries.
	const [unignoredOutput, ignored] = splitAtEntries(output.slice(0, -1), "!");
	const [trackedOutput, untracked] = splitAtEntries(unignoredOutput, "?");
	const lines = trackedOutput.split("\0");
	const getBranchHeader = (name: string, placeholder: string): string | undefined => {
		const value = lines.find((line) => line.startsWith(`# branch.${name} `))?.split(" ")[2];
		return value === placeholder ? undefined : value;
	};
	const tracked = lines.map(parseStatusEntry).filter((entry) => entry !== undefined);
	const [commit, branch] = [getBranchHeader("oid", "(initial)"), getBranchHeader("head", "(detached)")];
	return { status: { commit, branch, tracked, untracked }, ignored };
}

/** Runs `git status` and parses the result. Rejects outside a repository. */
export async function readGitStatus(cwd: string, options?: GitOptions): Promise<GitStatus> {
	return parseStatus(await runGit(cwd, ["status", ...STATUS_ARGS], options)).status;
}

/** A checkout's status, and everything that is in it. */
export interface CheckoutListing {
	readonly status: GitStatus;
	/**
	 * Returns the tracked, untracked and ignored paths in which `pattern` has a match, relative to the repository root.
	 * See `PathList.findPaths`.
	 */
	findPaths(pattern: RegExp): string[];
	/** The directories whose files git does not list: ignored ones, submodules and nested repositories. */
	readonly unlistedDirectories: readonly string[];
}

/** The file mode of a submodule in an index or a tree. */
export const SUBMODULE_MODE = "160000";

/** `indexLines` is the output of `git ls-files --stage`. */
function createCheckoutListing(statusOutput: string, indexLines: readonly string[]): CheckoutListing {
	const { status, ignored } = parseStatus(statusOutput);
	const getPath = (line: string): string => line.slice(line.indexOf("\t") + 1);
	return {
		status,
		findPaths: (pattern) => [
			...indexLines.filter((line) => pattern.test(line)).map(getPath),
			...[status.untracked, ignored].flatMap((paths) => paths.findPaths(pattern)),
		],
		unlistedDirectories: [
			...indexLines.filter((line) => line.startsWith(SUBMODULE_MODE)).map(getPath),
			...[status.untracked, ignored].flatMap((paths) => paths.findDirectories()),
		],
	};
}

/**
 * Lists the checkout at `cwd` with one `git status`. Rejects outside a repository, but the promise need not be awaited,
 * so that a caller can start it early. In a large checkout it is the longest step of a save.
 */
export function startCheckoutListing(cwd: string): Promise<CheckoutListing> {
	const listingPromise = Promise.all([
		runGit(cwd, ["status", ...STATUS_ARGS, "--ignored=matching"]),
		runGit(cwd, ["ls-files", "--stage", "--full-name", "-z", ":/"]).then(splitNulFields),
	]).then((outputs) => createCheckoutListing(...outputs));
	listingPromise.catch(() => {});
	return listingPromise;
}
