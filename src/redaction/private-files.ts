// Recognizes, finds and reads a project's private files: `.env` and others whose contents are secret whatever they look
// like.

import { isUtf8 } from "node:buffer";
import { type Dirent, existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve, sep } from "node:path";
import type { CheckoutListing } from "../git/status.ts";
import { describeReadError } from "../utils/errors.ts";
import { isInsideDirectory } from "../utils/paths.ts";

const KEY_STORE_EXTENSIONS = "p12|pfx|jks|keystore";
const FILE_NAMES = "envrc|netrc|pgpass|dev\\.vars|git-credentials";
const KEY_STORE_PATTERN = new RegExp(`\\.(?:${KEY_STORE_EXTENSIONS})$`, "i");
const PRIVATE_FILE_PATTERN = new RegExp(
	`(?:^|/)(?:\\.env(?:\\.[^/]*)?|[^/]+\\.(?:env|${KEY_STORE_EXTENSIONS})|\\.(?:${FILE_NAMES}))$`,
	"i",
);
const SAMPLE_FILE_PATTERN = /[./](?:example|sample|template|dist)(?:\.env)?$|^(?:example|sample)\.env$/i;

/**
 * A cheap precheck: text that does not match cannot name a private file. The NUL makes the first element a character
 * class, for which V8 searches with SIMD.
 */
export const PRIVATE_FILE_HINT_PATTERN = new RegExp(`[.\\0](?:env|${FILE_NAMES}|${KEY_STORE_EXTENSIONS})\\b`, "i");

/**
 * Returns true for a file such as `.env`, but not for a sample such as `.env.example`. Use forward slashes in `path`.
 */
export function isPrivateFile(path: string): boolean {
	return PRIVATE_FILE_PATTERN.test(path) && !SAMPLE_FILE_PATTERN.test(path);
}

/** The text of a private file or of a sample. */
export interface PrivateFile {
	readonly path: string;
	/** The part that could be decoded, which is empty if the file could not be read. */
	readonly text: string;
	/** Why the file could not be read completely, as a clause such as "it is not UTF-8 text". */
	readonly problem?: string;
}

const MAX_PRIVATE_FILE_BYTES = 1024 * 1024;

/** Decodes the content of the private file `path`. A key store has no text that another file could repeat. */
export function decodePrivateFile(path: string, bytes: Buffer): PrivateFile {
	if (KEY_STORE_PATTERN.test(path)) return { path, text: "" };
	// Without its NUL bytes, UTF-16 text is readable enough for masking, though not for clearing a send.
	const text = bytes.toString().replace(/[\0\uFEFF\uFFFD]/g, "");
	return isUtf8(bytes) && !bytes.includes(0) ? { path, text } : { path, text, problem: "it is not UTF-8 text" };
}

/** Follows a symbolic link. Returns undefined for a directory, such as a Python environment, and for a broken link. */
function readPrivateFile(path: string): PrivateFile | undefined {
	try {
		const stats = statSync(path, { throwIfNoEntry: false });
		if (!stats || stats.isDirectory() || KEY_STORE_PATTERN.test(path)) return undefined;
		if (!stats.isFile()) throw new Error("it is not a regular file");
		if (stats.size > MAX_PRIVATE_FILE_BYTES)
			throw new Error(`it has ${stats.size} bytes, and the limit is ${MAX_PRIVATE_FILE_BYTES}`);
		return decodePrivateFile(path, readFileSync(path));
	} catch (error) {
		return { path, text: "", problem: describeReadError(error) };
	}
}

/** These directories hold git's data and published packages, whose `.env` files are test fixtures. */
const SKIPPED_DIRECTORY_NAMES = new Set([".git", "node_modules", "site-packages"]);

/** Returns the root of the working tree that contains `directory`, or undefined outside a repository. */
function findRepositoryRoot(directory: string): string | undefined {
	if (existsSync(join(directory, ".git"))) return directory;
	return directory === dirname(directory) ? undefined : findRepositoryRoot(dirname(directory));
}

/** Returns no entries for a directory that cannot be listed, since no tool of the user's can read from it either. */
function listEntries(directory: string): Dirent[] {
	try {
		return readdirSync(directory, { withFileTypes: true });
	} catch {
		return [];
	}
}

/** The number of directories that are searched, except before a send. It takes about 50 ms. */
const MAX_SEARCHED_DIRECTORIES = 3000;

/** Reads the private files and the samples in `startDirectories`, and in their nearest `maxSubdirectories`. */
function searchDirectories(startDirectories: readonly string[], maxSubdirectories: number): PrivateFile[] {
	const directories = [...startDirectories];
	const directoryLimit = directories.length + maxSubdirectories;
	const files: PrivateFile[] = [];
	for (const directory of directories) {
		for (const entry of listEntries(directory)) {
			const { name } = entry;
			if (!entry.isDirectory()) {
				const file = PRIVATE_FILE_PATTERN.test(name) && readPrivateFile(join(directory, name));
				if (file) files.push(file);
			} else if (directories.length < directoryLimit && !SKIPPED_DIRECTORY_NAMES.has(name))
				directories.push(directory + sep + name);
		}
	}
	return files;
}

/**
 * Reads the private files and the samples of the project at `cwd`, including ignored files and nested repositories.
 * Searches the shallowest `maxDirectories` directories. Outside a repository, it does not descend from the home
 * directory.
 */
export function readPrivateFiles(cwd: string, maxDirectories = MAX_SEARCHED_DIRECTORIES): PrivateFile[] {
	const root = findRepositoryRoot(cwd);
	return searchDirectories([root ?? cwd], !root && isInsideDirectory(cwd, homedir()) ? 0 : maxDirectories - 1);
}

/** Like `readPrivateFiles`, but searches only the directories that git has not already listed. */
export function readListedPrivateFiles(root: string, listing: CheckoutListing): PrivateFile[] {
	const isSearched = (path: string): boolean => !path.split("/").some((name) => SKIPPED_DIRECTORY_NAMES.has(name));
	const paths = listing.findPaths(PRIVATE_FILE_HINT_PATTERN).filter((path) => PRIVATE_FILE_PATTERN.test(path));
	const directories = listing.unlistedDirectories.filter(isSearched).map((path) => resolve(root, path));
	return [
		...paths.filter(isSearched).flatMap((path) => readPrivateFile(join(root, path)) ?? []),
		...searchDirectories(directories, MAX_SEARCHED_DIRECTORIES),
	];
}
