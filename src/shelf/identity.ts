// Identifies people (the current user and recipients) and projects, from git's configuration and history.

import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { userInfo } from "node:os";
import { basename, dirname, isAbsolute, posix, resolve } from "node:path";
import gitUp from "git-up";
import { queryGit, runGit, splitNulFields } from "../git/exec.ts";
import { getErrorMessage } from "../utils/errors.ts";
import { resolveRealPath } from "../utils/paths.ts";
import { foldText, formatPreview } from "../utils/text.ts";
import { BadRequestError, NotFoundError } from "./errors.ts";

export interface Person {
	readonly name: string;
	/** Empty if git cannot determine an address. */
	readonly email: string;
}

const EMAIL_ADDRESS_PATTERN = /^[^\s@<>,;\p{C}]{1,64}@[^\s@<>,;\p{C}]{1,255}$/u;
const MAX_LISTED_CANDIDATES = 8;

/** Parses a git identity of the form `Name <email>`. Returns undefined for any other text. */
function parsePerson(ident: string | undefined): Person | undefined {
	const [, name, email] = /^([^<]*)<([^>]*)>/.exec(ident ?? "") ?? [];
	return name === undefined || email === undefined ? undefined : { name: name.trim(), email };
}

/** Formats `Name <email>`, or only the name if the address is empty. */
export function formatPerson({ name, email }: Person): string {
	return email ? `${name} <${email}>` : name;
}

/** Resolves to the author that git would use for a commit in `cwd`, or else to the operating system's user name. */
export async function getCurrentUser(cwd: string): Promise<Person> {
	return parsePerson(await queryGit(cwd, "var", "GIT_AUTHOR_IDENT")) ?? { name: userInfo().username, email: "" };
}

/** Resolves to the person's address and its `.mailmap` equivalent, both in lower case. */
export async function getUserAddresses(person: Person, cwd: string): Promise<string[]> {
	const mapped = parsePerson(await queryGit(cwd, "check-mailmap", "--", formatPerson(person))) ?? person;
	return [person.email.toLowerCase(), mapped.email.toLowerCase()];
}

/** Converts `text` to lower case, and removes accents and everything else but letters and digits. */
function normalizeName(text: string): string {
	return foldText(text).replace(/[^\p{L}\p{N}]/gu, "");
}

/**
 * Returns the authors whose name, e-mail local part or one of their words equals `query`, one per address. Falls back
 * to prefix matches if there is no exact match.
 */
export function findAuthorsByName(query: string, authors: readonly Person[]): Person[] {
	const normalizedQuery = normalizeName(query);
	const filterAuthors = (isMatch: (handle: string) => boolean): Person[] => {
		const matchingAuthors = authors.filter(({ name, email }) => {
			const localPart = email.split("@")[0] ?? "";
			return [name, localPart, ...`${name} ${localPart}`.split(/[\s.+_-]/)].map(normalizeName).some(isMatch);
		});
		return [...new Map(matchingAuthors.map((author) => [author.email.toLowerCase(), author])).values()];
	};
	if (!normalizedQuery) return [];
	const exactMatches = filterAuthors((handle) => handle === normalizedQuery);
	return exactMatches.length > 0 ? exactMatches : filterAuthors((handle) => handle.startsWith(normalizedQuery));
}

/**
 * Resolves `recipient` to a lower-case address. It must be an e-mail address, or an `@name` that matches exactly one
 * author in the repository's log.
 */
export async function resolveRecipient(recipient: string, cwd: string): Promise<string> {
	const addressOrName = (parsePerson(recipient)?.email ?? recipient).trim();
	if (EMAIL_ADDRESS_PATTERN.test(addressOrName)) return addressOrName.toLowerCase();
	const quotedRecipient = `"${formatPreview(recipient, 80)}"`;
	if (!addressOrName || addressOrName.lastIndexOf("@") > 0)
		throw new BadRequestError(`${quotedRecipient} is neither an e-mail address nor an @name.`);

	const log = (await queryGit(cwd, "shortlog", "--summary", "--email", "--branches", "--remotes", "HEAD", "--")) ?? "";
	const authors = log.split("\n").flatMap((line) => parsePerson(line.replace(/^\s*\d+\t/, "")) ?? []);
	const [match, ...otherMatches] = findAuthorsByName(
		addressOrName,
		authors.filter(({ email }) => EMAIL_ADDRESS_PATTERN.test(email)),
	);
	if (!match)
		throw new NotFoundError(`No author in this repository's log matches ${quotedRecipient}. Give an e-mail address.`, {
			query: recipient,
		});
	if (otherMatches.length === 0) return match.email.toLowerCase();
	const candidates = [match, ...otherMatches]
		.slice(0, MAX_LISTED_CANDIDATES)
		.map((author) => formatPreview(formatPerson(author), 100));
	throw new BadRequestError(
		`${quotedRecipient} is ambiguous: it matches ${otherMatches.length + 1} authors (${candidates.join(", ")}). Give an e-mail address.`,
	);
}

export interface Project {
	readonly name: string;
	/**
	 * Stored identifiers, which `isSameProject` compares: `root:COMMIT`, `origin:HOST/PATH`, `folder:PATH`, `name:NAME`
	 * for the repository's name, and `alias:HASH` for its directory and each of its other remotes.
	 */
	readonly keys: readonly string[];
}

export interface Checkout {
	readonly project: Project;
	/** The root of the working tree. Undefined outside a repository. */
	readonly root: string | undefined;
}

/** Removes the user and password from HTTP(S) URLs in `text`, and the password from other URLs. */
export function stripUrlCredentials(text: string): string {
	return text.replace(/(?<=https?:\/\/)[^\s/]*@/gi, "").replace(/(?<=:\/\/[^\s/:@]{0,100}):[^\s/]*@/g, "@");
}

/** Returns the host and the path of a git URL, only the path of a local one, or `url` itself if it cannot be parsed. */
function getHostAndPath(url: string): string {
	try {
		const { protocol, resource, pathname } = gitUp(url);
		// For `work:team/app`, git-up reports the SSH host alias `work` as the protocol.
		return posix.join(resource || (protocol === "file" ? "" : protocol), pathname);
	} catch {
		return url;
	}
}

/** Creates the `origin:` project key. The SSH and HTTPS URLs of one repository give the same key. */
export function createOriginKey(url: string): string {
	const location = (isAbsolute(url) ? url : getHostAndPath(url)).replace(/\/*(\.git)?\/*$/, "");
	return `origin:${isAbsolute(location) ? location : location.toLowerCase()}`;
}

/**
 * Resolves to the working tree's root and the common git directory, one per line, or to undefined outside a working
 * tree or if git is not installed. Rejects on any other git error, so that a repository which git refuses to read is
 * not identified as a different project.
 */
async function findGitDirectories(cwd: string): Promise<string | undefined> {
	try {
		return await runGit(cwd, ["rev-parse", "--show-toplevel", "--git-common-dir"], { env: { LC_ALL: "C" } });
	} catch (error) {
		if (/not a git repository|must be run in a work tree|ENOENT/.test(getErrorMessage(error))) return undefined;
		throw new Error(`Git cannot read the repository in ${cwd}:\n${getErrorMessage(error)}`, { cause: error });
	}
}

/** The number of keys that every release accepts. */
export const MAX_PROJECT_KEYS = 10;

/** Creates the `alias:` key for an `origin:` key. It is a hash, because a private fork's URL must not be sent. */
function createAliasKey(originKey: string): string {
	return `alias:${hash("sha256", originKey).slice(0, 16)}`;
}

/** Resolves to the `origin:` key of each URL of each remote. `origin` comes first, and then `upstream`. */
async function listRemoteKeys(cwd: string): Promise<{ remote: string; key: string }[]> {
	const settings = (await queryGit(cwd, "config", "-z", "--get-regexp", "^remote\\..*\\.url$", ".")) ?? "";
	const getPriority = (remote: string): number => ["upstream", "origin"].indexOf(remote);
	return splitNulFields(settings)
		.map((setting) => setting.split("\n"))
		.map(([name = "", url = ""]) => ({
			remote: name.slice("remote.".length, -".url".length),
			key: createOriginKey(url),
		}))
		.sort((a, b) => getPriority(b.remote) - getPriority(a.remote));
}

/**
 * Identifies the project at `cwd` by its root commit and its name, by its `origin` (needed for a shallow clone), and by
 * its directory (needed before it has either).
 */
export async function identifyCheckout(cwd: string): Promise<Checkout> {
	const [directories, rootCommit, remoteKeys] = await Promise.all([
		findGitDirectories(cwd),
		queryGit(cwd, "rev-list", "--first-parent", "--max-parents=0", "HEAD", "--"),
		listRemoteKeys(cwd),
	]);
	const [root, commonDirectory] = directories?.split("\n") ?? [];
	const realCwd = resolveRealPath(cwd);
	const realCommonDirectory = commonDirectory ? resolveRealPath(resolve(realCwd, commonDirectory)) : realCwd;
	const projectDirectory =
		basename(realCommonDirectory) === ".git" ? dirname(realCommonDirectory) : realCommonDirectory;
	const directoryKey = createOriginKey(projectDirectory);
	const repositoryName = basename((remoteKeys[0]?.key ?? directoryKey).slice("origin:".length)).toLowerCase();
	const keys = new Set([
		`folder:${projectDirectory}`,
		...(rootCommit ? [`root:${rootCommit}`, `name:${repositoryName}`, createAliasKey(directoryKey)] : []),
		...remoteKeys.flatMap(({ remote, key }) => (remote === "origin" ? key : rootCommit ? createAliasKey(key) : [])),
	]);
	return { project: { name: basename(projectDirectory), keys: [...keys].slice(0, MAX_PROJECT_KEYS) }, root };
}

type ProjectKeyKind = "root" | "origin" | "folder" | "name";

function findKeyValue({ keys }: Project, kind: ProjectKeyKind): string | undefined {
	return keys.find((key) => key.startsWith(`${kind}:`))?.slice(kind.length + 1);
}

export function sharesProjectKey(a: Project, b: Project, kind: ProjectKeyKind): boolean {
	return a.keys.some((key) => b.keys.includes(key) && key.startsWith(`${kind}:`));
}

/** Returns whether the `origin` of `clone` is the directory of `source` or one of its other remotes. */
function isCloneOf(clone: Project, source: Project): boolean {
	return clone.keys.some((key) => key.startsWith("origin:") && source.keys.includes(createAliasKey(key)));
}

/**
 * Returns whether two projects with one root commit are separate repositories, as copies of a template are. History
 * cannot distinguish those from forks, but a fork keeps the name or has the original as a remote.
 */
function areSeparateRepositories(a: Project, b: Project): boolean {
	const [nameA, nameB] = [findKeyValue(a, "name"), findKeyValue(b, "name")];
	// Earlier releases stored no name.
	if (!nameA || !nameB || nameA === nameB || isCloneOf(a, b) || isCloneOf(b, a)) return false;
	if (findKeyValue(a, "origin") && findKeyValue(b, "origin")) return true;
	// Without a remote, the name is the directory's, which also differs after a move and on a teammate's machine.
	return [a, b].every((project) => existsSync(findKeyValue(project, "folder") ?? ""));
}

export function isSameProject(a: Project, b: Project): boolean {
	if (sharesProjectKey(a, b, "folder") || sharesProjectKey(a, b, "origin")) return true;
	return sharesProjectKey(a, b, "root") && !areSeparateRepositories(a, b);
}

/** Returns `project` without the keys that are valid only on this machine. */
export function toPortableProject(project: Project): Project {
	return { name: project.name, keys: project.keys.filter((key) => /^(root|origin|name|alias):/.test(key)) };
}

/** Describes where the project's handoffs can be taken: its directory, or else a clone of its repository. */
export function describeProjectLocation(project: Project): string {
	const rootCommit = findKeyValue(project, "root")?.slice(0, 12);
	const repository = findKeyValue(project, "origin") ?? `${project.name}, whose first commit is ${rootCommit}`;
	return findKeyValue(project, "folder") ?? `a clone of ${repository}`;
}
