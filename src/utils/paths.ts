// Path resolution, and the locations of the package's own files and directories.

import { existsSync, readFileSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join, relative, resolve, sep } from "node:path";

export function readPackageVersion(): string {
	return JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8")).version;
}

/** Replaces a leading `~` path segment with the user's home directory. */
export function expandHome(path: string): string {
	return path.replace(/^~(?=$|[\\/])/, () => homedir());
}

/**
 * Returns the path in the variable `variableName`, which may be relative, or `~/defaultHomeSubpath` if it is unset or
 * empty.
 */
export function getDirectoryFromEnv(variableName: string, defaultHomeSubpath: string): string {
	return expandHome(process.env[variableName] || join(homedir(), defaultHomeSubpath));
}

export const getPiAgentDirectory = (): string => resolve(getDirectoryFromEnv("PI_CODING_AGENT_DIR", ".pi/agent"));

/** Returns the directory in which this package stores its data. */
export const getDataDirectory = (): string => join(getPiAgentDirectory(), "handoff");

/** Returns `path` as an absolute path with `~` expanded. Resolves symbolic links if the path exists. */
export function resolveRealPath(path: string): string {
	const absolutePath = resolve(expandHome(path));
	return existsSync(absolutePath) ? realpathSync.native(absolutePath) : absolutePath;
}

/** Returns whether `path` is `directory` or a descendant of it. Does not resolve symbolic links. */
export function isInsideDirectory(directory: string, path: string): boolean {
	const relativePath = relative(directory, path);
	return relativePath.split(sep)[0] !== ".." && !isAbsolute(relativePath);
}

/** Returns the directory that stores side task reports for the session `sessionId`. */
export function getInboxDirectory(dataDirectory: string, sessionId: string): string {
	return join(dataDirectory, "reports", `for-${encodeURIComponent(sessionId)}`);
}

/** Returns the directory that stores the fingerprints of deleted text. */
export function getDeletionsDirectory(dataDirectory: string): string {
	return join(dataDirectory, "deletions");
}
