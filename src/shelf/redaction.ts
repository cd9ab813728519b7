// Creates the redactor for one handoff, and redacts the parts of a handoff that are stored or sent.

import { filterDocumentForAudience, ParsedDossier } from "../dossier/parse.ts";
import { type ChainMember, readAllDeletions, readChainDeletions } from "../redaction/deletion-store.ts";
import { type RedactedText, Redactor } from "../redaction/redactor.ts";
import type { StoredDeletion, StoredRecord } from "../transcript/record-format.ts";
import type { ShelfContext } from "./context.ts";
import { adaptDocumentForReader, MAX_TITLE_LENGTH } from "./document.ts";
import { recoverFromDamage } from "./files.ts";
import type { Handoff, RedactedHandoff } from "./handoff.ts";

interface KnownSecrets {
	readonly record: StoredRecord | undefined;
	readonly fingerprints: readonly string[];
}

const toChainMember = (record: StoredRecord): ChainMember => ({ startedAt: record.start.at, turns: [] });

/** Reads what was known to be sensitive when a handoff was saved. Throws if a file is damaged. */
function readKnownSecretsForSend({ localStore }: ShelfContext, id: string): KnownSecrets {
	return recoverFromDamage(
		() => ({ record: localStore.readRecord(id), fingerprints: localStore.readSecretFingerprints(id) }),
		(error) => {
			throw new Error(
				`${error.message} Nothing was sent, because that file identifies secrets and deleted text that must be withheld. Restore it, or save the session again and send the new handoff.`,
				{ cause: error },
			);
		},
	);
}

/** Like `readKnownSecretsForSend`, but omits a damaged file, with a warning. */
function readIntactKnownSecrets({ localStore }: ShelfContext, id: string): KnownSecrets {
	const consequence = `Handoff ${id} cannot be sent without it.`;
	return {
		record: localStore.readRecordIfIntact(id),
		fingerprints: localStore.readOrWarn(() => localStore.readSecretFingerprints(id), consequence) ?? [],
	};
}

/**
 * Creates a redactor that knows the project's private files, what was known when the handoff was saved, and `session`,
 * in which the action was requested. For a `destination` of "remote", throws if one of those files cannot be read.
 */
export function createHandoffRedactor(
	context: ShelfContext,
	{ id }: Handoff,
	destination: "local" | "remote",
	session?: ChainMember,
): Redactor {
	const { localStore, dataDirectory, cwd } = context;
	const redactor = destination === "remote" ? new Redactor().addProjectForSend(cwd) : new Redactor().addProject(cwd);
	const { record, fingerprints } =
		destination === "remote" ? readKnownSecretsForSend(context, id) : readIntactKnownSecrets(context, id);
	if (session) redactor.addTurns(session.turns).addChainDeletions(dataDirectory, session);
	if (record) redactor.addRecord(record).addChainDeletions(dataDirectory, toChainMember(record));
	// Only the record identifies the chain.
	else if (localStore.hasRecord(id)) redactor.addDeletions(readAllDeletions(dataDirectory));
	return redactor.addFingerprints(fingerprints);
}

function removeDeletions(document: string, deletions: readonly StoredDeletion[]): string {
	if (deletions.length === 0) return document;
	const { redactText } = new Redactor().addDeletions(deletions);
	return new ParsedDossier(document).format(({ headingLines, bodyLines }) => ({
		headingLines,
		bodyLines: bodyLines.length > 0 ? [redactText(bodyLines.join("\n"))] : [],
	}));
}

/** Removes from a stored document the text that the user has deleted from another dossier of its chain since. */
export function removeLaterDeletions(dataDirectory: string, document: string, record: StoredRecord): string {
	const laterDeletions = readChainDeletions(dataDirectory, toChainMember(record)).filter(
		({ at }) => !record.struck?.some((deletion) => deletion.at === at),
	);
	return removeDeletions(document, laterDeletions);
}

/**
 * Adapts the document of handoff `id` to `readerInterface`. If its record is damaged, the document's chain is unknown,
 * so the text that the user has deleted in any chain is removed, and so are the permissions.
 */
export function prepareDocumentForReader(
	{ localStore, dataDirectory }: ShelfContext,
	readerInterface: string,
	id: string,
	document: string,
): string {
	const record = localStore.readRecordIfIntact(id);
	if (record || !localStore.hasRecord(id)) return adaptDocumentForReader(readerInterface, id, document, record);
	const remainingText = removeDeletions(document, readAllDeletions(dataDirectory));
	const filteredText = filterDocumentForAudience(remainingText, undefined, { receivesPermissions: false });
	return adaptDocumentForReader(readerInterface, id, filteredText, undefined);
}

/** Redacts the title, the note and the thread of `handoff`, and masks secrets in the names of its branch and files. */
export function redactHandoff(handoff: Handoff, redactor: Redactor): RedactedHandoff {
	const redactOptional = (text: string | undefined): RedactedText | undefined =>
		text ? redactor.redactText(text) : undefined;
	return {
		...handoff,
		title: redactor.redactPreview(handoff.title, MAX_TITLE_LENGTH),
		note: redactOptional(handoff.note),
		branch: handoff.branch && redactor.redactDocument(handoff.branch),
		files: handoff.files.map((file) => redactor.redactDocument(file)),
		withheld: handoff.withheld?.map((file) => redactor.redactDocument(file)),
		events: handoff.events.map((event) => ({ ...event, text: redactOptional(event.text) })),
	};
}
