// Saves a document to the local store as a new handoff, and replaces the document of an unsent one.

import { basename } from "node:path";
import type { ProjectState } from "../../dossier/build.ts";
import type { CheckoutListing } from "../../git/status.ts";
import { findFirstRequest } from "../../record/user-messages.ts";
import { type PrivateFile, readListedPrivateFiles, readPrivateFiles } from "../../redaction/private-files.ts";
import { type RedactedText, Redactor } from "../../redaction/redactor.ts";
import type { StoredRecord } from "../../transcript/record-format.ts";
import { retainSessionCopies } from "../../transcript/session-copies.ts";
import { collapseWhitespace } from "../../utils/text.ts";
import { captureCode, type SavedCode } from "../changes/saved-code.ts";
import type { ShelfContext } from "../context.ts";
import { MAX_TITLE_LENGTH, prepareDocument, validateDocument } from "../document.ts";
import { createHandoffId, type Handoff, MAX_HANDOFF_SESSIONS, SHELF_FORMAT_VERSION } from "../handoff.ts";
import { resolveHandoffId } from "../query.ts";
import { createHandoffRedactor, redactHandoff } from "../redaction.ts";
import { createShelfEvent } from "../store.ts";
import { deriveOrInheritTitle, deriveTitle } from "../title.ts";
import { publishLastEvent } from "./proposal.ts";

export interface SaveOptions {
	/** Default: a generated id. */
	readonly id?: string;
	/** Default: derived from the document. */
	readonly title?: string;
	/** The user's first request. It becomes the title if the document has no title heading and no Task section. */
	readonly firstRequest?: string;
	/** The full or abbreviated id of the handoff that this one continues. */
	readonly parent?: string;
	/**
	 * The session's record. Its messages are trusted as the user's own, so it must never come from a supplied document.
	 */
	readonly record?: StoredRecord;
	/** What was just read for the document. It replaces another `git status` and another search for private files. */
	readonly project?: ProjectState;
	/** A result of `startCheckoutListing`, which serves like `project`. It is ignored outside a repository. */
	readonly listingPromise?: Promise<CheckoutListing>;
	/** The code that the caller has already captured for `id`. */
	readonly code?: SavedCode;
}

/** Reads the project's private files, reusing what `options` already know about the checkout. */
async function loadPrivateFiles(
	{ cwd, root }: ShelfContext,
	{ project, listingPromise }: SaveOptions,
): Promise<readonly PrivateFile[]> {
	if (project?.workspace.cwd === cwd) return project.privateFiles;
	const listing = root && (await listingPromise?.catch(() => undefined));
	return listing ? readListedPrivateFiles(root, listing) : readPrivateFiles(cwd);
}

/** Returns the document to store, and the redactor that knows its secrets and the project's. */
async function redactNewDocument(
	context: ShelfContext,
	text: string,
	options: SaveOptions,
): Promise<{ redactor: Redactor; document: RedactedText }> {
	const redactor = new Redactor().addText(text).addPrivateFiles(await loadPrivateFiles(context, options));
	if (options.record) redactor.addRecord(options.record);
	return { redactor, document: prepareDocument(text, redactor) };
}

/**
 * Validates `text`, redacts it, and saves it to the local store with a snapshot of the code. A failure of git must not
 * lose the document, so it only adds a warning to `context`.
 */
export async function saveHandoff(context: ShelfContext, text: string, options: SaveOptions = {}): Promise<Handoff> {
	const { id = createHandoffId(), record, project } = options;
	const { localStore } = context;
	// Bad input is rejected first, so that it leaves no snapshot. The document is then redacted while git runs.
	validateDocument(text);
	const parent = options.parent && (await resolveHandoffId(context, options.parent));
	const [{ state, warning }, { redactor, document }] = await Promise.all([
		options.code ?? captureCode(context, id, project?.workspace, options.listingPromise),
		redactNewDocument(context, text, options),
	]);
	const title = options.title?.trim() || (await deriveOrInheritTitle(context, document, options.firstRequest, parent));
	const { commit, branch, files = [] } = state ?? {};
	const metadata: Handoff = {
		version: SHELF_FORMAT_VERSION,
		id,
		title,
		project: context.project,
		author: context.by,
		parent,
		sessions: (record?.chain ?? []).slice(-MAX_HANDOFF_SESSIONS).map((file) => basename(file, ".jsonl")),
		commit,
		branch,
		files,
		events: [createShelfEvent("saved", context)],
	};
	const handoff = redactHandoff(metadata, redactor);
	localStore.saveSecretFingerprints(id, redactor.getAllFingerprints());
	await localStore.put(handoff, document, undefined, record);
	if (warning) context.addWarning(redactor.redactText(warning));
	// Without a copy, for example on a full disk, the history lasts as long as the agent keeps its file.
	await retainSessionCopies(context.dataDirectory, id, record?.chain ?? []).catch(() => {});
	await publishLastEvent(context, handoff);
	return handoff;
}

/**
 * Replaces the document and the record of an unsent handoff with their edited versions. If the new document no longer
 * contains the title, the handoff gets a new one, so that text which the user deleted does not remain in it.
 */
export async function replaceHandoffDocument(
	context: ShelfContext,
	handoff: Handoff,
	text: string,
	record: StoredRecord,
): Promise<Handoff> {
	const redactor = createHandoffRedactor(context, handoff, "local").addRecord(record);
	const document = prepareDocument(text, redactor);
	const containsTitle = collapseWhitespace(document).includes(handoff.title.replace(/…$/, ""));
	const title = redactor.redactPreview(
		containsTitle ? handoff.title : deriveTitle(document, findFirstRequest(record.words)?.text),
		MAX_TITLE_LENGTH,
	);
	await context.localStore.replaceContents(handoff.id, title, document, record);
	return { ...handoff, title };
}
