/*
 * pack.c
 *		The encoding of finished jobs' rows: the SQL type job_pack.
 *
 * A stored pack is a header with a version, and then rows of the table "job",
 * each in the layout of a composite datum.  Such a row says how many columns it
 * has and reads as NULL beyond them, so packs stay readable when "job" gains
 * columns.  Version 1 is an array of type job[], which has its number of
 * dimensions, always 1, in the place of the version.
 *
 * The text form, which dumps carry, is "v2" and a two-dimensional text array with
 * a row for each job, so it too says how many columns it has.  The text of
 * version 1 is an array of records of V1_COLUMNS columns.  Any version is read,
 * and only the latest is written.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "store/catalog.h"
#include "store/pack.h"

#define VERSION 2
#define TEXT_PREFIX "v2"
#define V1_COLUMNS 24

typedef struct PackHeader
{
	int32 vl_len_;
	int32 version;
	int32 nrows;
} PackHeader;

#define HEADER_SIZE DOUBLEALIGN(sizeof(PackHeader))

/* The rows must hold no pointers to toasted values. */
Datum
rq_pack_encode(HeapTuple *rows, int nrows)
{
	Size size = HEADER_SIZE;
	PackHeader *pack;
	char *next;

	for (int i = 0; i < nrows; i++)
		size += DOUBLEALIGN(rows[i]->t_len);
	pack = palloc0(size);
	SET_VARSIZE(pack, size);
	pack->version = VERSION;
	pack->nrows = nrows;

	next = (char *) pack + HEADER_SIZE;
	for (int i = 0; i < nrows; i++)
	{
		HeapTupleHeader row = memcpy(next, rows[i]->t_data, rows[i]->t_len);

		Assert(!HeapTupleHasExternal(rows[i]));

		/* Transaction ids and the row's old place would only compress badly. */
		memset(row, 0, offsetof(HeapTupleHeaderData, t_infomask2));
		HeapTupleHeaderSetDatumLength(row, rows[i]->t_len);
		next += DOUBLEALIGN(rows[i]->t_len);
	}
	return PointerGetDatum(pack);
}

/* The rows are in a copy of the pack, in the current memory context. */
HeapTupleData *
rq_pack_decode(Datum pack, int *nrows)
{
	PackHeader *header = (PackHeader *) PG_DETOAST_DATUM_COPY(pack);
	HeapTupleData *rows;
	char *next;

	switch (header->version)
	{
		case 1:
			*nrows = ARR_DIMS((ArrayType *) header)[0];
			next = ARR_DATA_PTR((ArrayType *) header);
			break;
		case VERSION:
			*nrows = header->nrows;
			next = (char *) header + HEADER_SIZE;
			break;
		default:
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("history has a row of unknown version %d",
						   header->version));
	}

	rows = palloc0(*nrows * sizeof(HeapTupleData));
	for (int i = 0; i < *nrows; i++)
	{
		rows[i].t_data = (HeapTupleHeader) next;
		rows[i].t_len = HeapTupleHeaderGetDatumLength(rows[i].t_data);
		next += DOUBLEALIGN(rows[i].t_len);
		Assert(next <= (char *) header + VARSIZE(header));
	}
	return rows;
}

/*
 * The columns that "job" has in this database.  This does not go through
 * rq_catalog, so that a database can be dumped whatever its format is.
 */
static TupleDesc
job_columns(void)
{
	Oid table =
		get_relname_relid("job", get_namespace_oid(RQ_EXTENSION, false));

	return lookup_rowtype_tupdesc_copy(get_rel_type_id(table), -1);
}

char *
rq_pack_to_text(Datum pack)
{
	TupleDesc desc = job_columns();
	int nrows;
	HeapTupleData *rows = rq_pack_decode(pack, &nrows);
	int dimensions[] = {nrows, desc->natts};
	int lower_bounds[] = {1, 1};
	int ncells = nrows * desc->natts;
	Datum *cells = palloc(ncells * sizeof(Datum));
	bool *nulls = palloc(ncells * sizeof(bool));
	ArrayType *array;

	for (int i = 0, cell = 0; i < nrows; i++, cell += desc->natts)
		heap_deform_tuple(&rows[i], desc, &cells[cell], &nulls[cell]);

	for (int column = 0; column < desc->natts; column++)
	{
		FmgrInfo output;
		Oid function;
		bool is_varlena;

		getTypeOutputInfo(TupleDescAttr(desc, column)->atttypid, &function,
						  &is_varlena);
		fmgr_info(function, &output);
		for (int cell = column; cell < ncells; cell += desc->natts)
			if (!nulls[cell])
				cells[cell] = CStringGetTextDatum(
					OutputFunctionCall(&output, cells[cell]));
	}

	array = construct_md_array(cells, nulls, 2, dimensions, lower_bounds,
							   TEXTOID, -1, false, TYPALIGN_INT);
	return psprintf(
		TEXT_PREFIX "%s",
		OidOutputFunctionCall(F_ARRAY_OUT, PointerGetDatum(array)));
}

static void
report_malformed(const char *detail)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
		errmsg("invalid input syntax for type job_pack"),
		errdetail("%s", detail),
		errhint(
			"Restore a dump into the version of retry_queue that made it, or a later one."));
}

static TupleDesc
leading_columns(TupleDesc all, int ncolumns)
{
	TupleDesc desc;

	if (ncolumns > all->natts)
		report_malformed(
			"Its jobs have more columns than the table \"job\" has.");

	desc = CreateTemplateTupleDesc(ncolumns);
	for (int attnum = 1; attnum <= ncolumns; attnum++)
		TupleDescCopyEntry(desc, (AttrNumber) attnum, all,
						   (AttrNumber) attnum);
	return desc;
}

/* Each string is a record. */
static void
parse_v1(char **strings, TupleDesc all, HeapTuple *rows, int nrows)
{
	TupleDesc desc = BlessTupleDesc(leading_columns(all, V1_COLUMNS));
	FmgrInfo input;

	fmgr_info(F_RECORD_IN, &input);
	for (int i = 0; i < nrows; i++)
	{
		if (strings[i] == NULL)
			report_malformed("It has a NULL in the place of a job.");
		rows[i] = palloc0(sizeof(HeapTupleData));
		rows[i]->t_data = DatumGetHeapTupleHeader(
			InputFunctionCall(&input, strings[i], RECORDOID, desc->tdtypmod));
		rows[i]->t_len = HeapTupleHeaderGetDatumLength(rows[i]->t_data);
	}
}

/* Each string is a column. */
static void
parse_v2(char **strings, TupleDesc desc, HeapTuple *rows, int nrows)
{
	AttInMetadata *input = TupleDescGetAttInMetadata(desc);

	for (int i = 0; i < nrows; i++, strings += desc->natts)
		rows[i] = BuildTupleFromCStrings(input, strings);
}

Datum
rq_pack_from_text(char *string)
{
	bool is_v1 = strncmp(string, TEXT_PREFIX, strlen(TEXT_PREFIX)) != 0;
	ArrayType *array = DatumGetArrayTypeP(OidInputFunctionCall(
		F_ARRAY_IN, string + (is_v1 ? 0 : strlen(TEXT_PREFIX)), TEXTOID, -1));
	TupleDesc all = job_columns();
	Datum *cells;
	bool *nulls;
	int ncells;
	char **strings;
	HeapTuple *rows;
	int nrows;

	if (ARR_NDIM(array) != (is_v1 ? 1 : 2))
		report_malformed("It has the wrong number of dimensions.");

	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &cells, &nulls,
					  &ncells);
	strings = palloc(ncells * sizeof(char *));
	for (int i = 0; i < ncells; i++)
		strings[i] = nulls[i] ? NULL : TextDatumGetCString(cells[i]);

	nrows = ARR_DIMS(array)[0];
	rows = palloc(nrows * sizeof(HeapTuple));
	if (is_v1)
		parse_v1(strings, all, rows, nrows);
	else
		parse_v2(strings, leading_columns(all, ARR_DIMS(array)[1]), rows,
				 nrows);

	/* Readers lay a struct over the columns that are NOT NULL. */
	for (int i = 0; i < nrows; i++)
		for (int column = 0; column < all->natts; column++)
			if (TupleDescAttr(all, column)->attnotnull &&
				heap_attisnull(rows[i], column + 1, all))
				report_malformed("A job lacks a column that is NOT NULL.");

	return rq_pack_encode(rows, nrows);
}
