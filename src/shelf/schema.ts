// Validates and serializes stored handoff metadata and events. The schemas are shared by the local and git stores.

import { z } from "zod";
import { collapseWhitespace, stripControlCharacters } from "../utils/text.ts";
import {
	assertSupportedVersion,
	HANDOFF_ID_PATTERN,
	type Handoff,
	MAX_COMMIT_SUBJECTS,
	MAX_HANDOFF_FILES,
	MAX_HANDOFF_SESSIONS,
	MAX_NOTE_LENGTH,
	SHELF_FORMAT_VERSION,
	type ShelfEvent,
	sanitizeStoredPath,
} from "./handoff.ts";
import { MAX_PROJECT_KEYS, toPortableProject } from "./identity.ts";

export const MAX_EVENTS = 1000;

const createStringSchema = (maxLength: number, sanitize: (text: string) => string) =>
	z.string().max(maxLength).overwrite(sanitize);
const createLineSchema = (maxLength: number) =>
	createStringSchema(maxLength, (text) => collapseWhitespace(stripControlCharacters(text)));
const pathSchema = createStringSchema(5000, sanitizeStoredPath);
/** MAX_NOTE_LENGTH counts code points, which take up to two code units each, and masking can lengthen a note. */
const noteSchema = createStringSchema(3 * MAX_NOTE_LENGTH, stripControlCharacters);
const addressSchema = createLineSchema(320).min(1);
const idSchema = z.string().regex(HANDOFF_ID_PATTERN);
const commitSchema = z.string().regex(/^[0-9a-f]{40,64}$/);
const personSchema = z.object({ name: createLineSchema(320), email: createLineSchema(320) });
/** Accepts any identifier, because a later release may add event types and interfaces. */
const identifierSchema = z.string().regex(/^[\w.:-]{1,40}$/);

const eventSchema = z.object({
	type: identifierSchema,
	by: personSchema,
	at: z.iso.datetime(),
	via: identifierSchema,
	to: addressSchema.optional(),
	text: noteSchema.optional(),
	next: idSchema.optional(),
	attempt: z.object({ remote: pathSchema, owner: createLineSchema(100) }).optional(),
});

/**
 * Validates a handoff from either store. The output has only known fields, without control characters. Unknown fields
 * remain in the stored file.
 */
export const handoffSchema = z.object({
	version: z.number(),
	id: idSchema,
	title: createLineSchema(200),
	project: z.object({ name: createLineSchema(1000), keys: z.array(pathSchema).max(MAX_PROJECT_KEYS) }),
	author: personSchema,
	parent: idSchema.optional(),
	sessions: z.array(createLineSchema(255)).max(MAX_HANDOFF_SESSIONS),
	commit: commitSchema.optional(),
	branch: createLineSchema(1000).optional(),
	files: z.array(pathSchema).max(MAX_HANDOFF_FILES),
	withheld: z.array(pathSchema).max(MAX_HANDOFF_FILES).optional(),
	commits: z
		.object({
			count: z.int().min(1),
			subjects: z.array(createLineSchema(200)).max(MAX_COMMIT_SUBJECTS),
			files: z.array(pathSchema).max(MAX_HANDOFF_FILES),
		})
		.optional(),
	to: addressSchema.optional(),
	note: noteSchema.optional(),
	events: z.array(eventSchema).min(1).max(MAX_EVENTS),
});

const eventFileSchema = z.object({ event: eventSchema });

/** Checks the format version, then validates `stored`. Throws with the path and the message of the first issue. */
function parseVersioned<Parsed>(schema: z.ZodType<Parsed>, stored: unknown): Parsed {
	assertSupportedVersion(stored);
	const { data, error } = schema.safeParse(stored);
	if (error) throw new Error(`${error.issues[0]?.path.join(".")}: ${error.issues[0]?.message}`, { cause: error });
	return data;
}

export function parseHandoff(stored: unknown): Handoff {
	return parseVersioned(handoffSchema, stored);
}

export function parseEventFile(stored: unknown): ShelfEvent {
	return parseVersioned(eventFileSchema, stored).event;
}

/** The size limit of `handoff.json` on a team remote. */
export const MAX_METADATA_BYTES = 512 * 1024;

/**
 * Parses the `handoff.json` of the ref for `id`. The input is untrusted, because anyone with push access can write it.
 */
export function parseRemoteMetadata(json: string, id: string): Handoff {
	const handoff = parseHandoff(JSON.parse(json));
	if (handoff.id !== id) throw new Error(`its id ${handoff.id} does not match its ref`);
	if (!handoff.to) throw new Error("it has no recipient");
	// Drop `folder:` keys: a path on the sender's machine must not match a directory on the recipient's.
	return { ...handoff, project: toPortableProject(handoff.project) };
}

/**
 * Serializes `handoff.json`, and preserves the unknown fields of `previousJson`, the file's previous content. Throws if
 * the result would be too large or invalid, because no client could read it.
 */
export function serializeRemoteMetadata(handoff: Handoff, previousJson = "{}"): string {
	const previous = JSON.parse(previousJson);
	const { author = handoff.author, project = handoff.project } = previous;
	const events = handoff.events.map((event, index) => ({ ...event, ...previous.events?.[index] }));
	const version = Math.max(handoff.version, SHELF_FORMAT_VERSION);
	const json = `${JSON.stringify({ ...previous, ...handoff, version, author, project, events }, undefined, "\t")}\n`;
	if (Buffer.byteLength(json) > MAX_METADATA_BYTES) throw new Error(`its metadata exceeds ${MAX_METADATA_BYTES} bytes`);
	parseRemoteMetadata(json, handoff.id);
	return json;
}
