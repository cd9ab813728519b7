// The team shelf, stored as refs on a git remote.

import { setImmediate } from "node:timers/promises";
import { GitAbortedError, GitError, splitOutputLines } from "../git/exec.ts";
import type { RedactedText } from "../redaction/redactor.ts";
import { getErrorMessage } from "../utils/errors.ts";
import { formatPreview, stripControlCharacters } from "../utils/text.ts";
import { ConflictError, UnconfirmedPushError } from "./errors.ts";
import { readShelfCache, writeShelfCache } from "./files.ts";
import { describeEvent } from "./format.ts";
import { GitObjectCache, type TransportOptions } from "./git-transport.ts";
import {
	appendEvent,
	type CodeChanges,
	getLastEvent,
	HANDOFF_ID_PATTERN,
	type Handoff,
	MAX_DOCUMENT_BYTES,
	MAX_PATCH_BYTES,
	type RedactedEvent,
	type RedactedHandoff,
	SHELF_FORMAT_VERSION,
} from "./handoff.ts";
import { stripUrlCredentials } from "./identity.ts";
import { MAX_METADATA_BYTES, parseRemoteMetadata, serializeRemoteMetadata } from "./schema.ts";
import { type HandoffListing, type ShelfStore, YIELD_BATCH_SIZE } from "./store.ts";

/** A handoff and the commit that it was read from. Both property names are stored in the listing cache. */
export interface ListingEntry {
	readonly commit: string;
	readonly handoff: Handoff;
}

/** Caches the remote's last listing. It avoids reparsing, and is the fallback while the remote is unreachable. */
export class ListingCache {
	readonly #path: string;

	constructor(directory: string) {
		// The name includes the format version, because a release that knows more fields must parse the metadata again.
		this.#path = `${directory}/listing-${SHELF_FORMAT_VERSION}.json`;
	}

	read(): ListingEntry[] {
		return readShelfCache<{ listed: ListingEntry[] }>(this.#path, "listed")?.listed ?? [];
	}

	write(entries: readonly ListingEntry[]): void {
		writeShelfCache(this.#path, { listed: entries });
	}
}

const REF_PREFIX = "refs/handoffs/";
const METADATA_FILE = "handoff.json";
const DOCUMENT_FILE = "dossier.md";
const CODE_FILES = { patch: "changes.patch", bundle: "commits.bundle" } as const;
const RESPONSE_TIMEOUT_MS = 15_000;
const TRANSFER_TIMEOUT_MS = 120_000;
/** Matches git's error when a concurrent push holds the ref's lock and may not have updated the ref yet. */
const REF_LOCKED_PATTERN = /cannot lock ref|failed to (?:lock|update ref)/;
/** Matches git's errors for a push that the remote rejected, or that failed before anything was transmitted. */
const PUSH_REFUSED_PATTERN =
	/\[(?:remote )?rejected\]|Could not read from remote|unable to (?:access|connect|look up)|Authentication failed|could not read (?:Username|Password)|repository '.*' not found|remote error:|hash algorithm/;
const MAX_LOCK_ATTEMPTS = 5;
/** Above this count, fetching all refs is faster, because git compares each named ref with every ref on the remote. */
const MAX_NAMED_REFS = 200;

interface GitStoreOptions extends TransportOptions {
	/** Receives a message for each mirror that could not be updated. */
	readonly onWarning?: (message: string) => void;
}

/** Stores each handoff as `refs/handoffs/ID`, with one commit per event. All data from the remote is untrusted. */
export class GitStore implements ShelfStore {
	/** The push URL without credentials, for messages. */
	readonly displayUrl: string;
	/** The remote's other push URLs, without credentials. */
	readonly displayMirrorUrls: readonly string[];
	readonly #url: string;
	readonly #pushUrl: string;
	readonly #mirrorUrls: readonly string[];
	readonly #onWarning: GitStoreOptions["onWarning"];
	readonly #objectCache: GitObjectCache;
	readonly #listingCache: ListingCache;
	readonly #signal: AbortSignal | undefined;
	/** The commit that each handoff was read from. It is the expected value in the compare-and-swap push. */
	readonly #sourceCommits = new WeakMap<Handoff, string>();

	constructor(dataDirectory: string, url: string, options: GitStoreOptions = {}) {
		const [pushUrl = url, ...mirrorUrls] = options.pushUrls ?? [];
		this.#url = url;
		this.#pushUrl = pushUrl;
		this.#mirrorUrls = mirrorUrls;
		this.displayUrl = stripUrlCredentials(pushUrl);
		this.displayMirrorUrls = mirrorUrls.map(stripUrlCredentials);
		this.#onWarning = options.onWarning;
		this.#signal = options.signal;
		this.#objectCache = new GitObjectCache(dataDirectory, url, options);
		this.#listingCache = new ListingCache(this.#objectCache.directory);
	}

	/** Creates the error "Could not ACTION URL", with credentials removed from git's message. */
	#createRemoteError(action: string, error: unknown): Error {
		if (this.#signal?.aborted) return new Error(`The request to ${this.displayUrl} was interrupted.`, { cause: error });
		return new Error(
			`Could not ${action} ${this.displayUrl}: ${formatPreview(stripUrlCredentials(getErrorMessage(error)), 600)}`,
			{ cause: error },
		);
	}

	/** Queries the remote for the tip commit of one handoff, or of all by default. The result is keyed by id. */
	async #listRemoteTips(id = "*"): Promise<Map<string, string>> {
		const refs = await this.#objectCache
			.runRemoteGit(["ls-remote", "--refs", "--", this.#url, REF_PREFIX + id], { timeoutMs: RESPONSE_TIMEOUT_MS })
			.catch((error) => {
				throw this.#createRemoteError("reach", error);
			});
		const tips = new Map<string, string>();
		for (const [commit = "", ref = ""] of splitOutputLines(refs).map((line) => line.split("\t"))) {
			this.#objectCache.selectFormatOf(commit);
			if (ref.startsWith(REF_PREFIX) && HANDOFF_ID_PATTERN.test(ref.slice(REF_PREFIX.length)))
				tips.set(ref.slice(REF_PREFIX.length), commit);
		}
		return tips;
	}

	async #fetchMissingCommits(tips: ReadonlyMap<string, string>): Promise<void> {
		const sizes = await this.#objectCache.getObjectSizes([...tips.values()], "commit");
		const missingIds = [...tips.keys()].filter((_, index) => sizes[index] === undefined);
		if (missingIds.length === 0) return;
		// `unpackLimit=1` stores each fetch atomically as a pack, so a cached commit always has its blobs.
		const fetchArgs = ["-c", "fetch.unpackLimit=1", "fetch", "--quiet", "--no-tags", "--no-write-fetch-head"];
		const refs =
			missingIds.length > MAX_NAMED_REFS ? [`${REF_PREFIX}*:${REF_PREFIX}*`] : missingIds.map((id) => REF_PREFIX + id);
		// `--dry-run` downloads the objects but writes no refs.
		await this.#objectCache
			.runRemoteGit([...fetchArgs, "--no-auto-gc", "--dry-run", "--", this.#url, ...refs], {
				timeoutMs: TRANSFER_TIMEOUT_MS,
			})
			.catch((error) => {
				throw this.#createRemoteError("fetch from", error);
			});
	}

	/** Fetches and parses the metadata at each tip. An invalid handoff is reported in `problems`. */
	async #readEntries(tips: ReadonlyMap<string, string>): Promise<{ entries: ListingEntry[]; problems: string[] }> {
		const entries: ListingEntry[] = [];
		const problems: string[] = [];
		if (tips.size === 0) return { entries, problems };
		await this.#fetchMissingCommits(tips);
		const names = [...tips.values()].map((commit) => `${commit}:${METADATA_FILE}`);
		const texts = await this.#objectCache.readTextBlobs(names, MAX_METADATA_BYTES);
		for (const [id, commit] of tips) {
			if (entries.length % YIELD_BATCH_SIZE === YIELD_BATCH_SIZE - 1) await setImmediate();
			try {
				const json = texts.get(`${commit}:${METADATA_FILE}`);
				if (json === undefined) throw new Error(`${METADATA_FILE} is missing or too large`);
				entries.push({ commit, handoff: parseRemoteMetadata(json, id) });
			} catch (error) {
				problems.push(
					`Handoff ${id} on ${this.displayUrl} cannot be read: ${formatPreview(getErrorMessage(error), 200)}.`,
				);
			}
		}
		return { entries, problems };
	}

	/** Records the source commit of each entry, and returns the handoffs. */
	#trackEntries(entries: readonly ListingEntry[]): Handoff[] {
		for (const { handoff, commit } of entries) this.#sourceCommits.set(handoff, commit);
		return entries.map(({ handoff }) => handoff);
	}

	async list(): Promise<HandoffListing> {
		const tips = await this.#listRemoteTips();
		const cachedEntries = this.#listingCache.read();
		const unchangedEntries = cachedEntries.filter(({ handoff, commit }) => tips.get(handoff.id) === commit);
		for (const { handoff } of unchangedEntries) tips.delete(handoff.id);
		const { entries, problems } = await this.#readEntries(tips);
		const allEntries = [...unchangedEntries, ...entries];
		if (entries.length > 0 || unchangedEntries.length < cachedEntries.length) this.#listingCache.write(allEntries);
		return { handoffs: this.#trackEntries(allEntries), problems };
	}

	/** Returns the result of the last `list` call on this machine, without contacting the remote. */
	listCached(): Handoff[] {
		const entries = this.#listingCache.read();
		if (entries[0]) this.#objectCache.selectFormatOf(entries[0].commit);
		return this.#trackEntries(entries);
	}

	async get(id: string): Promise<Handoff | undefined> {
		const { entries, problems } = await this.#readEntries(await this.#listRemoteTips(id));
		if (problems[0]) throw new Error(problems[0]);
		return this.#trackEntries(entries)[0];
	}

	#getBlobName(handoff: Handoff, file: string): string {
		return `${this.#sourceCommits.get(handoff)}:${file}`;
	}

	async readDocuments(handoffs: readonly Handoff[]): Promise<Map<string, string>> {
		const names = handoffs.map((handoff) => this.#getBlobName(handoff, DOCUMENT_FILE));
		const texts = await this.#objectCache.readTextBlobs(names, MAX_DOCUMENT_BYTES);
		const documents = new Map<string, string>();
		for (const handoff of handoffs) {
			const text = texts.get(this.#getBlobName(handoff, DOCUMENT_FILE));
			if (text !== undefined) documents.set(handoff.id, stripControlCharacters(text));
		}
		return documents;
	}

	/** Reads the patch or the bundle, if there is one. Rejects if it exceeds MAX_PATCH_BYTES. */
	async #readCode(handoff: Handoff, kind: keyof CodeChanges): Promise<Buffer | undefined> {
		const name = this.#getBlobName(handoff, CODE_FILES[kind]);
		const [size] = await this.#objectCache.getObjectSizes([name], "blob");
		if (size === undefined) return undefined;
		if (size > MAX_PATCH_BYTES) {
			throw new Error(`The ${kind} of handoff ${handoff.id} has ${size} bytes, and the limit is ${MAX_PATCH_BYTES}.`);
		}
		return this.#objectCache.readBlob(name);
	}

	readPatch(handoff: Handoff): Promise<Buffer | undefined> {
		return this.#readCode(handoff, "patch");
	}

	async readBundle(handoff: Handoff): Promise<Buffer | undefined> {
		return handoff.commits && this.#readCode(handoff, "bundle");
	}

	/** Commits `treeEntries` and the handoff's metadata to the object cache, and resolves to the commit's hash. */
	async #createCommit(handoff: Handoff, treeEntries: readonly string[], parent: string | undefined): Promise<string> {
		const previousJson = parent && (await this.#objectCache.runGit(["cat-file", "blob", `${parent}:${METADATA_FILE}`]));
		let json: string;
		try {
			json = serializeRemoteMetadata(handoff, previousJson);
		} catch (error) {
			throw this.#createRemoteError(`write handoff ${handoff.id} to`, error);
		}
		const allTreeEntries = [...treeEntries, await this.#objectCache.writeBlob(METADATA_FILE, json)];
		const tree = (await this.#objectCache.runGit(["mktree"], { input: `${allTreeEntries.join("\n")}\n` })).trim();
		const event = getLastEvent(handoff);
		const { name, email } = event.by;
		const env = {
			GIT_AUTHOR_NAME: name,
			GIT_AUTHOR_EMAIL: email,
			GIT_COMMITTER_NAME: name,
			GIT_COMMITTER_EMAIL: email,
		};
		// The UUID makes simultaneous claims by one user distinct commits. Otherwise both pushes would succeed.
		const input = `${describeEvent(event)}\n\nAttempt: ${crypto.randomUUID()}\n`;
		return (
			await this.#objectCache.runGit(["commit-tree", tree, ...(parent ? ["-p", parent] : [])], { input, env })
		).trim();
	}

	/** Queries whether `commit` is on the remote. It may be an ancestor of the tip, since others append events. */
	async #findPushOutcome(id: string, commit: string, parent?: string): Promise<"arrived" | "superseded" | "absent"> {
		const tip = (await this.#listRemoteTips(id)).get(id);
		if (tip === parent) return "absent";
		if (!tip) return "superseded";
		await this.#fetchMissingCommits(new Map([[id, tip]]));
		const missingCommit = await this.#objectCache.runGit(["rev-list", "--max-count=1", commit, `^${tip}`]);
		return missingCommit ? "superseded" : "arrived";
	}

	/**
	 * Pushes `commit` if the ref is at `parent`, or, without `parent`, if the ref does not exist. Resolves to false if
	 * another push came first. Retries while the ref is locked, up to MAX_LOCK_ATTEMPTS attempts.
	 */
	async #compareAndSwapRef(id: string, commit: string, parent?: string, attempt = 1): Promise<boolean> {
		const lease = `--force-with-lease=${REF_PREFIX}${id}:${parent ?? ""}`;
		const pushArgs = ["push", "--quiet", lease, "--", this.#pushUrl, `${commit}:${REF_PREFIX}${id}`];
		this.#signal?.throwIfAborted();
		try {
			await this.#objectCache.runRemoteGit(pushArgs, { timeoutMs: TRANSFER_TIMEOUT_MS });
			return true;
		} catch (error) {
			const stderr = error instanceof GitError ? error.stderr : "";
			if (stderr.includes("(stale info)")) return false;
			const failure = this.#createRemoteError("push to", error);
			// The ref's current value distinguishes a concurrent push, a rejection, and a success whose response was lost.
			const outcome = await this.#findPushOutcome(id, commit, parent).catch(() => "unknown");
			if (outcome === "arrived" || outcome === "superseded") return outcome === "arrived";
			// Without a rejection, the remote may still be processing the push, even if its ref has not moved.
			if (error instanceof GitAbortedError || (error instanceof GitError && !PUSH_REFUSED_PATTERN.test(stderr))) {
				throw new UnconfirmedPushError(
					`${failure.message}\nThe push is not confirmed, and may have succeeded. To check: pi-handoff show ${id}`,
					{ handoffId: id, cause: error },
				);
			}
			if (attempt === MAX_LOCK_ATTEMPTS || !REF_LOCKED_PATTERN.test(stderr)) throw failure;
			return this.#compareAndSwapRef(id, commit, parent, attempt + 1);
		}
	}

	/**
	 * Like `#compareAndSwapRef`, and then fast-forwards the ref on each mirror. Only the first push URL decides between
	 * concurrent writers, so a mirror's failure is a warning.
	 */
	async #pushCommit(id: string, commit: string, parent?: string): Promise<boolean> {
		if (!(await this.#compareAndSwapRef(id, commit, parent))) return false;
		for (const url of this.#mirrorUrls) {
			const pushArgs = ["push", "--quiet", "--", url, `${commit}:${REF_PREFIX}${id}`];
			await this.#objectCache.runRemoteGit(pushArgs, { timeoutMs: TRANSFER_TIMEOUT_MS }).catch((error) => {
				const reason = formatPreview(stripUrlCredentials(getErrorMessage(error)), 600);
				const message = `Handoff ${id} is on ${this.displayUrl}, but could not be pushed to ${url} too: ${reason}`;
				this.#onWarning?.(stripUrlCredentials(message));
			});
		}
		return true;
	}

	async #writeCodeBlobs({ patch, bundle }: CodeChanges): Promise<string[]> {
		return [
			...(patch ? [await this.#objectCache.writeBlob(CODE_FILES.patch, patch)] : []),
			...(bundle ? [await this.#objectCache.writeBlob(CODE_FILES.bundle, bundle)] : []),
		];
	}

	async put(handoff: RedactedHandoff, document: RedactedText, patch?: Buffer, bundle?: Buffer): Promise<void> {
		const isCreated = await this.#objectCache.runInRemoteFormat(async () => {
			const treeEntries = [
				await this.#objectCache.writeBlob(DOCUMENT_FILE, document),
				...(await this.#writeCodeBlobs({ patch, bundle })),
			];
			return this.#pushCommit(handoff.id, await this.#createCommit(handoff, treeEntries, undefined));
		});
		if (isCreated) return;
		throw new ConflictError(`Handoff ${handoff.id} is already on ${this.displayUrl}.`, { handoffId: handoff.id });
	}

	append(handoff: Handoff, event: RedactedEvent): Promise<boolean> {
		return this.revise(handoff, appendEvent(handoff, event));
	}

	/**
	 * Like `append`, but replaces all metadata with `revised`. If `code` is given, it replaces the patch and the bundle.
	 * All other files are preserved.
	 */
	async revise(handoff: Handoff, revised: Handoff, code?: CodeChanges): Promise<boolean> {
		const parent = this.#sourceCommits.get(handoff) as string;
		const replacedFiles = [METADATA_FILE, ...(code ? Object.values(CODE_FILES) : [])];
		const retainedEntries = splitOutputLines(await this.#objectCache.runGit(["ls-tree", parent])).filter(
			(line) => !replacedFiles.some((file) => line.endsWith(`\t${file}`)),
		);
		const commit = await this.#createCommit(
			revised,
			[...retainedEntries, ...(await this.#writeCodeBlobs(code ?? {}))],
			parent,
		);
		return this.#pushCommit(handoff.id, commit, parent);
	}
}
