// The redactor, which is the only part of the code that knows what is sensitive: secrets, private output, withheld text
// and deleted text. docs/security.md defines them.

import { basename } from "node:path";
import type { StoredDeletion, StoredRecord, TurnText } from "../transcript/record-format.ts";
import { createRecordTurn, getStoredRecord, getTypedText, type Turn, WITHHELD_MARKER } from "../transcript/types.ts";
import { formatPreview, replaceRanges, stripControlCharacters, type TextRange } from "../utils/text.ts";
import { truncateMiddle } from "../utils/truncate.ts";
import { DELETION_MARKER, DeletedText, getTurnDeletions } from "./deleted-text.ts";
import { type ChainMember, readChainDeletions } from "./deletion-store.ts";
import { isCommonDefault } from "./detectors/classify.ts";
import { findSecretsByContext } from "./detectors/contexts.ts";
import { findSecretsByFormat } from "./detectors/key-formats.ts";
import { KnownSecrets, SECRET_MARKER } from "./known-secrets.ts";
import { isPrivateFile, type PrivateFile, readPrivateFiles } from "./private-files.ts";
import { findPrivateTexts, removePrivateOutput } from "./private-output.ts";
import { PrivateValues } from "./private-values.ts";
import { TurnScanner } from "./turn-scanner.ts";
import { removeWithheldText } from "./withheld-text.ts";

declare const REDACTED: unique symbol;

/** Text without sensitive content. Only a `Redactor` creates it, and every function that outputs text requires it. */
export type RedactedText = string & { readonly [REDACTED]: true };

/** `Redactor.redactText`, for code that needs nothing else. */
export type Redact = (text: string) => RedactedText;

/**
 * The number of characters that are redacted for a preview. It far exceeds a preview's length, so that slicing cannot
 * make a secret in the preview undetectable.
 */
const PREVIEW_SCAN_LENGTH = 8000;

function getUserTexts(turn: Turn): string[] {
	const record = getStoredRecord(turn);
	if (record) return [...record.words, ...record.rules].map(({ text }) => text);
	const typedText = getTypedText(turn);
	return typedText ? [typedText] : [];
}

/**
 * Removes sensitive text. A new redactor knows only the formats and contexts of secrets. Its `add` methods teach it the
 * rest, and return the redactor.
 */
export class Redactor {
	readonly #secrets = new KnownSecrets();
	readonly #privateValues = new PrivateValues(this.#secrets);
	readonly #deletedText = new DeletedText();
	readonly #scanner: TurnScanner;
	#hasUnscannedTurns = false;

	/** Pass the `scanner` that already has the tool output of the session, if there is one. */
	constructor(scanner = new TurnScanner()) {
		this.#scanner = scanner;
	}

	/** Adds the values in the private files of the project at `cwd`, as far as they can be read quickly. */
	addProject(cwd: string): this {
		return this.addPrivateFiles(readPrivateFiles(cwd));
	}

	/**
	 * Like `addProject`, but searches every directory, and throws if a private file cannot be read, since its values
	 * could then be sent undetected.
	 */
	addProjectForSend(cwd: string): this {
		const files = readPrivateFiles(cwd, Number.POSITIVE_INFINITY);
		const unreadableFile = files.find(({ path, problem }) => problem && isPrivateFile(basename(path)));
		if (unreadableFile) throw new UnreadablePrivateFileError(unreadableFile);
		return this.addPrivateFiles(files);
	}

	addPrivateFiles(files: readonly PrivateFile[]): this {
		this.#privateValues.addFiles(files);
		return this;
	}

	/**
	 * Adds the secrets, private values and deletions in a session. Add the sessions of a chain oldest first. If the
	 * session was added before, `turns` are those that are new.
	 */
	addTurns(sessionTurns: readonly Turn[], turns = sessionTurns): this {
		this.#deletedText.addSession(sessionTurns);
		this.#hasUnscannedTurns = true;
		this.#scanner.addTurns(turns);
		for (const turn of turns) {
			for (const text of findPrivateTexts(turn)) this.#privateValues.addPrintedText(text);
			for (const deletion of getTurnDeletions(turn)) this.addFingerprints(deletion.secrets ?? []);
			const record = getStoredRecord(turn);
			if (record) this.addFingerprints(record.secrets ?? []);
		}
		for (const turn of turns) for (const text of getUserTexts(turn)) this.#privateValues.addUserText(text);
		return this;
	}

	/** Adds the deletions that were made in other sessions and forks of the chain. Call it after `addTurns`. */
	addChainDeletions(dataDirectory: string, session: ChainMember): this {
		return this.addDeletions(readChainDeletions(dataDirectory, session));
	}

	/** Adds `deletions` as newer than all turns, unless a turn already has them. */
	addDeletions(deletions: readonly StoredDeletion[]): this {
		for (const deletion of deletions) {
			this.#deletedText.addDeletion(deletion);
			this.addFingerprints(deletion.secrets ?? []);
		}
		return this;
	}

	/** Adds what the session that wrote `record` knew. */
	addRecord(record: StoredRecord): this {
		return this.addTurns([createRecordTurn(record)]);
	}

	/** Adds the secrets that `text` identifies by their context, so that they are also masked without it. */
	addText(text: string): this {
		this.#secrets.scanText(text);
		return this;
	}

	/** Adds text that the user has just typed. A deleted phrase in it is no longer removed from outputs. */
	addUserText(text: string): this {
		this.#deletedText.addUserText(text);
		this.#privateValues.addUserText(text);
		return this.addText(text);
	}

	/** Adds the secrets of an earlier `getRecordFields`. */
	addFingerprints(fingerprints: readonly string[]): this {
		this.#secrets.addFingerprints(fingerprints);
		return this;
	}

	/** Returns the fingerprints with which a later session redacts the same text. They must not leave this machine. */
	getRecordFields(): Required<Pick<StoredRecord, "secrets">> & { struck: StoredDeletion[] } {
		return { struck: this.#deletedText.getDeletions(), secrets: this.#getSecrets().getFingerprints() };
	}

	/**
	 * Returns the fingerprints of all known secrets, including those in private files. A snapshot of the code is screened
	 * with them, because those files may be gone by then. They must not leave this machine.
	 */
	getAllFingerprints(): string[] {
		return [...new Set([...this.#getSecrets().getFingerprints(), ...this.#privateValues.getFingerprints()])];
	}

	/** A key that changes whenever `filterTurns` would return something else for turns that it has already filtered. */
	get filterKey(): string {
		return `${this.#deletedText.deletionCount} ${this.#privateValues.revision}`;
	}

	/**
	 * Removes private output, withheld text, and deleted text from the turns before its deletion. Apply it to every
	 * transcript that is read. It leaves secrets to `redactText`, because masking a whole transcript is slow.
	 */
	filterTurns(turns: readonly Turn[]): readonly Turn[] {
		return this.#deletedText.filterTurns(removeWithheldText(removePrivateOutput(turns, this.#privateValues)));
	}

	/**
	 * Removes control characters and deleted text, and replaces secrets and private values with `[masked]`. Call it
	 * before truncating, because a partial secret is not detected.
	 */
	readonly redactText: Redact = (text) => this.#deletedText.filterText(this.redactDocument(text)) as RedactedText;

	/**
	 * Like `redactText`, for a document that combines redacted parts with fixed wording. It does not remove deleted text
	 * again, so deleting a heading or a warning from one dossier cannot remove it from the next.
	 */
	redactDocument(text: string): RedactedText {
		// A control character inside a secret would prevent its detection.
		const printableText = stripControlCharacters(text);
		const ranges = [...this.#findSecrets(printableText), ...this.#privateValues.findIdentifyingValues(printableText)];
		return replaceRanges(printableText, ranges, SECRET_MARKER) as RedactedText;
	}

	/** Returns the redacted start of `text` as one line of at most `maxLength` characters. */
	redactPreview(text: string, maxLength: number): RedactedText {
		return formatPreview(this.redactText(text.slice(0, PREVIEW_SCAN_LENGTH)), maxLength) as RedactedText;
	}

	/** Returns true if the content of a file or a commit has a secret. Such content is withheld instead of masked. */
	containsSecret(content: string): boolean {
		// Also scans without NUL bytes, which makes UTF-16 text readable.
		const variants = content.includes("\0") ? [content, content.replaceAll("\0", "")] : [content];
		return variants.some((text) => this.#findSecrets(text).some((range) => !isCommonDefault(text.slice(...range))));
	}

	/** Completes the scan of the turns. Until its result is needed, it can run beside this thread. */
	#getSecrets(): KnownSecrets {
		if (this.#hasUnscannedTurns) for (const value of this.#scanner.findSecrets()) this.#secrets.addValue(value);
		this.#hasUnscannedTurns = false;
		return this.#secrets;
	}

	#findSecrets(text: string): TextRange[] {
		return [
			...findSecretsByFormat(text),
			...findSecretsByContext(text),
			...this.#getSecrets().findRanges(text),
			...this.#privateValues.findSecrets(text),
		];
	}
}

/** A send was stopped because the values of a private file are unknown. */
class UnreadablePrivateFileError extends Error {
	override readonly name = "UnreadablePrivateFileError";
	readonly path: string;

	constructor({ path, problem }: PrivateFile) {
		super(
			`Nothing was sent: the private file ${path} cannot be checked for secrets, since ${problem}. Make it readable UTF-8 text, or move it out of the project.`,
		);
		this.path = path;
	}
}

/** Creates the redactor for a session that runs in `session.cwd`, whose private files are `privateFiles`. */
export function createSessionRedactor(
	dataDirectory: string,
	session: ChainMember & { readonly cwd: string },
	privateFiles: readonly PrivateFile[] = readPrivateFiles(session.cwd),
	scanner?: TurnScanner,
): Redactor {
	return new Redactor(scanner)
		.addPrivateFiles(privateFiles)
		.addTurns(session.turns)
		.addChainDeletions(dataDirectory, session);
}

/** Redacts `item.text`, then truncates it to `maxTokens`. In the other order, a partial secret would go undetected. */
export function redactAndTruncate<Item extends TurnText>(item: Item, maxTokens: number, redact: Redact): Item {
	return { ...item, text: truncateMiddle(redact(item.text), maxTokens, item.id) };
}

/** Redacts many short texts, such as paths. One call for all of them is much faster, and usually changes nothing. */
export function redactEach(texts: readonly string[], redact: Redact): readonly string[] {
	const joinedTexts = texts.join("\n|");
	return redact(joinedTexts) === joinedTexts ? texts : texts.map(redact);
}

/** Returns true if a part of `text` was deleted by the user or withheld by another extension. */
export function hasRemovalMarker(text: string): boolean {
	return text.includes(DELETION_MARKER) || text.includes(WITHHELD_MARKER);
}
