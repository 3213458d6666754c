BEGIN TRANSACTION;
CREATE TABLE rankgym_counts (
	period TEXT NOT NULL, 
	writer TEXT NOT NULL, 
	requests BIGINT, 
	supply DOUBLE, 
	exposure JSON, 
	replayed_to TEXT, 
	revision BIGINT, 
	PRIMARY KEY (period, writer)
);
INSERT INTO "rankgym_counts" VALUES('2025-01-01T00:00:00+00:00','babfd18cee7f455295c4210460222286',1,1.83333333333333325931e+00,'{"s0": 1.0, "s1": 0.5}','2025-01-01T12:00:00+00:00',2);
INSERT INTO "rankgym_counts" VALUES('2025-01-01T00:00:00+00:00','a76bf84bd67e4a8096a6029e8a0904f4',1,1.0,'{"s1": 1.0}','2025-01-01T12:01:00+00:00',7);
INSERT INTO "rankgym_counts" VALUES('2025-01-02T00:00:00+00:00','73c6d7fa75ba455ab6b4584ffc1447d3',1,1.83333333333333325931e+00,'{"s0": 1.0, "s1": 0.5}','2025-01-02T12:00:00+00:00',6);
CREATE TABLE rankgym_events (
	period TEXT NOT NULL, 
	id TEXT NOT NULL, 
	writer TEXT, 
	PRIMARY KEY (period, id)
);
INSERT INTO "rankgym_events" VALUES('2025-01-01T00:00:00+00:00','2025-01-01T00:00:00+00:00/babfd18cee7f455295c4210460222286/1','a76bf84bd67e4a8096a6029e8a0904f4');
CREATE TABLE rankgym_ledger (
	id INTEGER NOT NULL, 
	format INTEGER, 
	periods TEXT, 
	revision BIGINT, 
	PRIMARY KEY (id)
);
INSERT INTO "rankgym_ledger" VALUES(1,1,'exposure by day in UTC',7);
CREATE TABLE rankgym_promises (
	id TEXT NOT NULL, 
	group_name TEXT, 
	since TEXT, 
	target DOUBLE, 
	share DOUBLE, 
	cost DOUBLE, 
	is_cancelled BOOLEAN, 
	first_period TEXT, 
	first_share DOUBLE, 
	revision BIGINT, 
	place INTEGER, 
	PRIMARY KEY (id)
);
INSERT INTO "rankgym_promises" VALUES('model:s0','s0','',6.0,0.0,10.0,0,'',0.0,1,0);
INSERT INTO "rankgym_promises" VALUES('model:s1','s1','',7.19999999999999928945e+00,0.3,10.0,0,'',0.0,1,1);
INSERT INTO "rankgym_promises" VALUES('f440275fbdcc4780b11f22ce25a04274','s0','2025-01-02T00:00:00+00:00',20.0,0.0,10.0,0,'',0.0,4,0);
INSERT INTO "rankgym_promises" VALUES('d825f8a50e43447791fc2c0bdee8c18b','s9','2025-01-02T00:00:00+00:00',5.0,0.0,10.0,0,'',0.0,5,0);
CREATE INDEX ix_rankgym_promises_revision ON rankgym_promises (revision);
CREATE INDEX ix_rankgym_counts_revision ON rankgym_counts (revision);
COMMIT;
