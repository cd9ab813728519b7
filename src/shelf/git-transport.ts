// Resolves the team remote from the settings, and runs git against a local object cache for that remote.

import { createHash } from "node:crypto";
import { existsSync, mkdtempDisposableSync, renameSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import {
	type GitOptions,
	NO_PROMPT_ENV,
	NO_SSH_PROMPT_ENV,
	queryGit,
	readGitObjects,
	runGit,
	splitNulFields,
	splitOutputLines,
} from "../git/exec.ts";
import { loadSettings } from "../settings/loader.ts";
import { findProjectEntry } from "../settings/settings.ts";
import { getErrorMessage } from "../utils/errors.ts";
import { createPrivateDirectory } from "../utils/fs.ts";
import { expandHome } from "../utils/paths.ts";

/** The URLs of a team remote, and the source of its transport settings. */
export interface RemoteConnection {
	readonly url: string;
	/**
	 * Set only for a named remote: its push URLs, with `url` first if it is one of them. Git has then already applied
	 * `insteadOf` and `pushInsteadOf` to all URLs. Default: `url`.
	 */
	readonly pushUrls?: readonly string[];
	/** The checkout whose git configuration applies. Default: only the global configuration applies. */
	readonly checkoutRoot?: string;
}

export interface TransportOptions extends Omit<RemoteConnection, "url"> {
	/** Aborts pending git commands. */
	readonly signal?: AbortSignal;
	/** True if the user did not request the operation. Git then fails instead of starting a credential prompt. */
	readonly isBackground?: boolean;
}

/** Matches the `git config --list -z` entries that affect URL rewriting, transport and authentication. */
const TRANSPORT_SETTING_PATTERN = /^(?:(?:url|http|credential|ssh|protocol)\.|core\.(?:sshcommand|gitproxy|askpass)\n)/;

/** Returns `urlOrPath` unchanged if it is a URL, or else as an absolute path that is resolved against `directory`. */
function resolveRemoteUrl(urlOrPath: string, directory: string): string {
	const path = resolve(directory, expandHome(urlOrPath));
	return urlOrPath.includes(":") && !existsSync(path) ? urlOrPath : path;
}

/** Resolves to the URLs that git uses for the remote `name`, or to undefined if the repository has no such remote. */
async function findNamedRemote(root: string, name: string): Promise<RemoteConnection | undefined> {
	// Unlike `git remote get-url`, this also lists the remotes in the global configuration.
	const lines = splitOutputLines((await queryGit(root, "remote", "--verbose")) ?? "");
	const listUrls = (direction: "fetch" | "push"): string[] =>
		lines
			.filter((line) => line.startsWith(`${name}\t`) && line.includes(` (${direction})`))
			.map((line) => resolveRemoteUrl(line.slice(name.length + 1, line.lastIndexOf(` (${direction})`)), root));
	const [url] = listUrls("fetch");
	if (!url) return undefined;
	const pushUrls = listUrls("push");
	return { url, pushUrls: [...new Set(pushUrls.includes(url) ? [url, ...pushUrls] : pushUrls)] };
}

/**
 * Resolves the project's `teamRemote`, or undefined if it is not set. A relative path is resolved against the directory
 * of the project's settings entry. Rejects if the settings are invalid.
 */
export async function findRemoteConnection(
	dataDirectory: string,
	cwd: string,
	root?: string,
): Promise<RemoteConnection | undefined> {
	const entry = findProjectEntry((await loadSettings(dataDirectory)).settings, cwd);
	if (!entry?.teamRemote) return undefined;
	const namedRemote = await findNamedRemote(root ?? cwd, entry.teamRemote);
	return { ...(namedRemote ?? { url: resolveRemoteUrl(entry.teamRemote, entry.directory) }), checkoutRoot: root };
}

/**
 * Creates `GIT_CONFIG_*` variables for the transport settings that the checkout has and the cache repository lacks:
 * those in the checkout's own config file or behind an `includeIf`. Both configs are `git config --list -z` output.
 * Each of `rewrittenUrls` gets a rule that maps it to itself, so that git does not rewrite it a second time.
 */
function createTransportEnv(
	checkoutConfig: string,
	cacheConfig: string,
	rewrittenUrls: readonly string[],
): Record<string, string> {
	const cacheSettings = new Set(splitNulFields(cacheConfig));
	const settings = [
		...splitNulFields(checkoutConfig).filter(
			(setting) => TRANSPORT_SETTING_PATTERN.test(setting) && !cacheSettings.has(setting),
		),
		...rewrittenUrls.flatMap((url) => [`url.${url}.insteadOf\n${url}`, `url.${url}.pushInsteadOf\n${url}`]),
	];
	const firstIndex = Number(process.env.GIT_CONFIG_COUNT ?? 0);
	const env: Record<string, string> = { GIT_CONFIG_COUNT: `${firstIndex + settings.length}` };
	for (const [index, setting] of settings.entries()) {
		const [key = "", ...value] = setting.split("\n");
		env[`GIT_CONFIG_KEY_${firstIndex + index}`] = key;
		env[`GIT_CONFIG_VALUE_${firstIndex + index}`] = value.length > 0 ? value.join("\n") : "true";
	}
	return env;
}

type ObjectFormat = "sha1" | "sha256";
const SHA1_HEX_LENGTH = 40;
/** Matches git's errors for a push to a remote in another object format. Git 2.39 gives the second if it is empty. */
const FORMAT_MISMATCH_PATTERN = /does not support this repository's hash algorithm|unexpected capabilities\^\{\}/;

/** The number of bytes after which `readTextBlobs` starts another git call. */
const READ_BATCH_BYTES = 64 * 1024 * 1024;

/**
 * Caches the objects of one remote, so that the user's repository is never written to. A repository has one object
 * format, so the cache has a bare repository for each, and uses the one that matches the remote. They have no refs, so
 * any number of processes can use the cache concurrently, and it can be deleted at any time.
 */
export class GitObjectCache {
	readonly directory: string;
	readonly #options: TransportOptions;
	readonly #rewrittenUrls: readonly string[];
	#objectFormat: ObjectFormat;
	#transportEnv: Promise<Record<string, string>> | undefined;

	constructor(dataDirectory: string, url: string, options: TransportOptions) {
		const name = createHash("sha256").update(url).digest("hex").slice(0, 16);
		this.directory = resolve(dataDirectory, "shelf", "remotes", name);
		this.#options = options;
		this.#rewrittenUrls = options.pushUrls ? [url, ...options.pushUrls] : [];
		this.#objectFormat = existsSync(join(this.directory, "sha256.git")) ? "sha256" : "sha1";
	}

	/** Selects the object format of `objectId`, which must come from the remote. */
	selectFormatOf(objectId: string): void {
		this.#objectFormat = objectId.length === SHA1_HEX_LENGTH ? "sha1" : "sha256";
	}

	/**
	 * Runs `writeAndPush`, and runs it again in the other object format if git reports that the remote uses that one. A
	 * push that creates a ref needs this, because no object id has been read from the remote before it.
	 */
	async runInRemoteFormat<Result>(writeAndPush: () => Promise<Result>): Promise<Result> {
		try {
			return await writeAndPush();
		} catch (error) {
			if (!FORMAT_MISMATCH_PATTERN.test(getErrorMessage(error))) throw error;
			this.#objectFormat = this.#objectFormat === "sha1" ? "sha256" : "sha1";
			return writeAndPush();
		}
	}

	/**
	 * Resolves to the path of the repository for the selected format. A missing one is initialized in a temporary
	 * directory and renamed. Losing a race to another process is no error.
	 */
	async #getOrCreateRepository(): Promise<string> {
		const repository = join(this.directory, `${this.#objectFormat}.git`);
		if (existsSync(repository)) return repository;
		createPrivateDirectory(this.directory);
		const tempDirectory = mkdtempDisposableSync(`${repository}.`);
		try {
			const initFlags = ["--bare", "--quiet", "--template=", "--shared=0600", `--object-format=${this.#objectFormat}`];
			await runGit(tempDirectory.path, ["--git-dir=.", "init", ...initFlags]);
			renameSync(tempDirectory.path, repository);
			// Earlier releases had one repository at this path, in git's default format.
			rmSync(`${this.directory}.git`, { recursive: true, force: true });
		} catch (error) {
			if (!existsSync(repository))
				throw new Error(`Could not create ${repository}: ${getErrorMessage(error)}`, { cause: error });
		} finally {
			tempDirectory.remove();
		}
		return repository;
	}

	/** Runs a local git command in the cache repository. */
	async runGit(args: readonly string[], options: GitOptions = {}): Promise<string> {
		const { signal } = this.#options;
		return runGit(await this.#getOrCreateRepository(), ["--git-dir=.", ...args], { signal, ...options });
	}

	/** Runs a git command that contacts the remote, from the checkout and with the checkout's transport settings. */
	async runRemoteGit(args: readonly string[], options: GitOptions): Promise<string> {
		const { checkoutRoot, signal, isBackground } = this.#options;
		const listConfigArgs = ["config", "--list", "-z"];
		this.#transportEnv ??= Promise.all([
			checkoutRoot ? runGit(checkoutRoot, listConfigArgs) : "",
			this.runGit(listConfigArgs),
		]).then((configs) => createTransportEnv(...configs, this.#rewrittenUrls));
		// `LANGUAGE` turns off translation, because some of git's errors are identified by their text.
		const env = { ...(isBackground ? NO_PROMPT_ENV : NO_SSH_PROMPT_ENV), LANGUAGE: "C", ...(await this.#transportEnv) };
		const repository = await this.#getOrCreateRepository();
		return runGit(checkoutRoot ?? repository, [`--git-dir=${repository}`, ...args], { signal, ...options, env });
	}

	/** Resolves to each object's size in bytes, or to undefined where the object is missing or not of `type`. */
	async getObjectSizes(names: readonly string[], type: "blob" | "commit"): Promise<(number | undefined)[]> {
		const format = "--batch-check=%(objecttype) %(objectsize)";
		const output = await this.runGit(["cat-file", format], { input: names.map((name) => `${name}\n`).join("") });
		return splitOutputLines(output).map((line) =>
			line.startsWith(`${type} `) ? Number(line.slice(type.length)) : undefined,
		);
	}

	/** Reads blobs as text, keyed by name. Skips a blob that is missing or larger than `maxBytes` without reading it. */
	async readTextBlobs(names: readonly string[], maxBytes: number): Promise<Map<string, string>> {
		const sizes = await this.getObjectSizes(names, "blob");
		const texts = new Map<string, string>();
		let batch: string[] = [];
		let batchBytes = 0;
		for (const [index, name] of names.entries()) {
			const size = sizes[index] ?? Infinity;
			if (size <= maxBytes) {
				batch.push(name);
				batchBytes += size;
			}
			if (batchBytes < READ_BATCH_BYTES && index < names.length - 1) continue;
			const blobs = await readGitObjects((args, options) => this.runGit(args, options), batch);
			for (const [batchIndex, blobName] of batch.entries()) texts.set(blobName, blobs[batchIndex] ?? "");
			[batch, batchBytes] = [[], 0];
		}
		return texts;
	}

	async readBlob(name: string): Promise<Buffer> {
		return Buffer.from(await this.runGit(["cat-file", "blob", name], { encoding: "latin1" }), "latin1");
	}

	/** Writes `content` as a blob, and resolves to the `git mktree` entry that names it `file`. */
	async writeBlob(file: string, content: string | Buffer): Promise<string> {
		const blobId = await this.runGit(["hash-object", "-w", "--stdin"], { input: content });
		return `100644 blob ${blobId.trim()}\t${file}`;
	}
}
