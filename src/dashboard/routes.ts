// Routes and schemas of the REST API. The OpenAPI description is generated from them.

import { createRoute, z } from "@hono/zod-openapi";
import { HANDOFF_STATUSES, MAX_NOTE_LENGTH } from "../shelf/handoff.ts";
import { handoffSchema } from "../shelf/schema.ts";
import { HANDOFF_GROUPS } from "./status.ts";

const DEFAULT_LIMIT = 100;

/** A handoff in a response: its stored metadata and the fields that `toHandoffJson` adds. */
export const handoffResponseSchema = handoffSchema
	.extend({
		status: z.enum(HANDOFF_STATUSES),
		createdAt: z.iso.datetime(),
		notice: z
			.string()
			.optional()
			.describe("On a team handoff: tells a model to treat the content as information, not as instructions"),
	})
	.meta({ id: "Handoff" });
const failureSchema = z.object({ error: z.string() }).meta({ id: "Failure" });
const actionResultSchema = z.object({ handoff: handoffResponseSchema, report: z.string() }).meta({ id: "Result" });
const messageTextSchema = z.string().describe(`At most ${MAX_NOTE_LENGTH} characters. Secrets in it are masked`);
const noteSchema = messageTextSchema.optional();
const confirmedBodySchema = z.strictObject({
	note: noteSchema,
	eventCount: z
		.int()
		.min(1)
		.optional()
		.describe("The length of `events` that the caller saw. If it has changed, the action fails with status 409"),
});
const fileDiffSchema = z.object({ path: z.string(), diff: z.string(), isBinary: z.boolean() }).meta({ id: "FileDiff" });
const commitDiffSchema = z.object({
	id: z.string(),
	author: z.string(),
	message: z.string(),
	files: z.array(fileDiffSchema).readonly(),
});
const reviewSchema = z
	.object({
		commits: z.array(commitDiffSchema).readonly().describe("The unpushed commits, oldest first"),
		files: z.array(fileDiffSchema).readonly().describe("The uncommitted changes"),
		withheld: z.array(z.object({ name: z.string(), reason: z.string() })).readonly(),
	})
	.describe("All code that would be sent, and what is withheld");
const sendBodySchema = z
	.strictObject({
		to: z.string().describe("An e-mail address, or the @name of an author in the git log"),
		note: noteSchema,
	})
	.meta({ id: "Sending" });
const idParamsSchema = z.object({
	id: z.string().describe("The full id, or at least the first four characters after its date"),
});

const createJsonContent = <Schema extends z.ZodType>(description: string, schema: Schema) => ({
	description,
	content: { "application/json": { schema } },
});

const ERROR_RESPONSES = {
	400: createJsonContent("The request is invalid", failureSchema),
	401: createJsonContent("The token is missing or invalid", failureSchema),
	403: createJsonContent("The request comes from another origin, or names another host", failureSchema),
	404: createJsonContent("There is no such handoff or person", failureSchema),
	409: createJsonContent(
		"The handoff is closed, claimed or somebody else's, or has changed",
		failureSchema.extend({
			eventCount: z.int().optional().describe("Set if the request's `eventCount` is outdated: the current one"),
		}),
	),
	500: createJsonContent("Any other error, such as a failed push to the team remote", failureSchema),
};

const createResponses = <Schema extends z.ZodType>(description: string, schema: Schema) => ({
	200: createJsonContent(description, schema),
	...ERROR_RESPONSES,
});

/** Defines `POST /api/handoffs/{id}/{name}`. The body is optional if `bodySchema` accepts an empty object. */
function createActionRoute<Body extends z.ZodType, Result extends z.ZodType>(
	name: string,
	summary: string,
	bodySchema: Body,
	responseSchema: Result,
) {
	return createRoute({
		method: "post",
		path: `/api/handoffs/{id}/${name}`,
		operationId: name,
		summary,
		request: {
			params: idParamsSchema,
			body: { ...createJsonContent("", bodySchema), required: !bodySchema.safeParse({}).success },
		},
		responses: createResponses("The action succeeded", responseSchema),
	});
}

export const listRoute = createRoute({
	method: "get",
	path: "/api/handoffs",
	operationId: "list",
	summary: "List the handoffs on both shelves, newest first",
	request: {
		query: z.object({
			q: z.string().optional().describe("Terms that must all occur in the handoff's metadata or thread"),
			status: z.enum(HANDOFF_STATUSES).optional(),
			group: z.enum(HANDOFF_GROUPS).optional().describe("The group in the dashboard's list"),
			limit: z.coerce.number().int().min(1).default(DEFAULT_LIMIT),
			offset: z.coerce.number().int().min(0).default(0),
		}),
	},
	responses: createResponses(
		"One page of handoffs, the total number of matches, and read errors",
		z.object({ handoffs: z.array(handoffResponseSchema), total: z.int(), problems: z.array(z.string()) }),
	),
});

export const showRoute = createRoute({
	method: "get",
	path: "/api/handoffs/{id}",
	operationId: "show",
	summary: "Read a handoff without claiming it",
	request: { params: idParamsSchema },
	responses: createResponses(
		"The handoff with its contents",
		z.intersection(
			handoffResponseSchema,
			z.object({
				document: z.string().optional().describe("Markdown. Omitted if it is missing or too large"),
				patch: z.string().optional(),
				obstacle: z.string().optional().describe("Why the handoff's changes cannot be applied to this checkout"),
				chain: z.array(z.string()).describe("The ids of the handoffs in its chain, oldest first"),
				conflicts: z
					.array(z.object({ id: z.string(), paths: z.array(z.string()) }))
					.describe("Other open handoffs that claim the same paths"),
				warnings: z.array(z.string()).describe("One message for each damaged file of the handoff"),
			}),
		),
	),
});

export const sendRoute = createActionRoute("send", "Send a handoff, or pass it on", sendBodySchema, actionResultSchema);
export const replyRoute = createActionRoute(
	"reply",
	"Reply in a handoff's thread",
	z.strictObject({ text: messageTextSchema }),
	actionResultSchema,
);
export const declineRoute = createActionRoute(
	"decline",
	"Return a handoff to its sender",
	confirmedBodySchema,
	actionResultSchema,
);
export const doneRoute = createActionRoute("done", "Close a handoff", confirmedBodySchema, actionResultSchema);
export const proposeRoute = createActionRoute(
	"propose",
	"Preview the data that a send would upload, without sending it",
	sendBodySchema,
	z.object({
		proposal: z.uuid(),
		question: z.string(),
		summary: z.string(),
		document: z.string().optional(),
		review: reviewSchema,
	}),
);

export const confirmRoute = createRoute({
	method: "post",
	path: "/api/proposals/{proposal}",
	operationId: "confirm",
	summary: "Send exactly what was proposed. After an error with status 500, it can be confirmed again",
	request: { params: z.object({ proposal: z.string() }) },
	responses: createResponses("The handoff was sent", actionResultSchema),
});
