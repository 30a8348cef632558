-- A registry of schema version 2, as SQLite dumps it. Every later f3l must open it: never edit this file.
BEGIN TRANSACTION;
CREATE TABLE f3l_history (
	number INTEGER NOT NULL, 
	feature TEXT, 
	version INTEGER, 
	event TEXT NOT NULL, 
	who TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	why TEXT, 
	release BIGINT, 
	checks TEXT NOT NULL, 
	PRIMARY KEY (number)
);
INSERT INTO "f3l_history" VALUES(1,'a',1,'submitted','ci',1793707200.0,'first',1,'[]');
INSERT INTO "f3l_history" VALUES(2,'b',1,'submitted','ci',1793707200.0,'first',1,'[]');
INSERT INTO "f3l_history" VALUES(3,'c',1,'submitted','ci',1793707200.0,'first',1,'[]');
INSERT INTO "f3l_history" VALUES(4,'d',1,'submitted','ci',1793707200.0,'first',1,'[]');
INSERT INTO "f3l_history" VALUES(5,'e',1,'submitted','ci',1793707200.0,'first',1,'[]');
INSERT INTO "f3l_history" VALUES(6,'f',1,'submitted','ci',1793707200.0,'first',1,'[]');
INSERT INTO "f3l_history" VALUES(7,'g',1,'submitted','ci',1793707200.0,'first',1,'[]');
INSERT INTO "f3l_history" VALUES(8,'a',1,'live','ci',1793707320.0,'first',1,'[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"not checked","detail":"no sample"},{"gate":"cost","result":"passed","detail":"it adds 4 nodes and 1 pass over events; its cost is constant in a store that keeps summaries"},{"gate":"store","result":"not checked","detail":"no store"},{"gate":"model test","result":"not needed","detail":"no model follows it"}]');
INSERT INTO "f3l_history" VALUES(9,'b',1,'live','ci',1793707320.0,'first',1,'[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"not checked","detail":"no sample"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries"},{"gate":"store","result":"not checked","detail":"no store"},{"gate":"model test","result":"not needed","detail":"no model follows it"}]');
INSERT INTO "f3l_history" VALUES(10,'c',1,'live','ci',1793707320.0,'first',1,'[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"not checked","detail":"no sample"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries"},{"gate":"store","result":"not checked","detail":"no store"},{"gate":"model test","result":"not needed","detail":"no model follows it"}]');
INSERT INTO "f3l_history" VALUES(11,'d',1,'live','ci',1793707320.0,'first',1,'[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"not checked","detail":"no sample"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries"},{"gate":"store","result":"not checked","detail":"no store"},{"gate":"model test","result":"not needed","detail":"no model follows it"}]');
INSERT INTO "f3l_history" VALUES(12,'e',1,'live','ci',1793707320.0,'first',1,'[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"not checked","detail":"no sample"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries"},{"gate":"store","result":"not checked","detail":"no store"},{"gate":"model test","result":"not needed","detail":"no model follows it"}]');
INSERT INTO "f3l_history" VALUES(13,'f',1,'live','ci',1793707320.0,'first',1,'[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"not checked","detail":"no sample"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries"},{"gate":"store","result":"not checked","detail":"no store"},{"gate":"model test","result":"not needed","detail":"no model follows it"}]');
INSERT INTO "f3l_history" VALUES(14,'g',1,'live','ci',1793707320.0,'first',1,'[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"not checked","detail":"no sample"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries"},{"gate":"store","result":"not checked","detail":"no store"},{"gate":"model test","result":"not needed","detail":"no model follows it"}]');
INSERT INTO "f3l_history" VALUES(15,NULL,NULL,'model','ci',1793707380.0,'{"name":"ranker","features":["a","c"],"test":["echo","fine"],"timeout":600.0,"pins":null,"trained":[1,1]}',NULL,'[]');
INSERT INTO "f3l_history" VALUES(16,'c',2,'submitted','ci',1793707440.0,NULL,2,'[]');
INSERT INTO "f3l_history" VALUES(17,'d',2,'submitted','ci',1793707440.0,NULL,2,'[]');
INSERT INTO "f3l_history" VALUES(18,'d',2,'live','ci',1793707560.0,NULL,2,'[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"passed","detail":"ready for 4 rows, 0.0% null; 0 of 4 rows moved from version 1"},{"gate":"cost","result":"passed","detail":"it adds 2 nodes and 0 passes over events; its cost is constant in a store that keeps summaries; for 1,000 candidates on the sample''s busiest key it visits 0 events and holds 8 bytes"},{"gate":"store","result":"not checked","detail":"no store"},{"gate":"model test","result":"not needed","detail":"no model follows it"}]');
INSERT INTO "f3l_history" VALUES(19,'c',2,'live','ci',1793707560.0,NULL,2,'[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"passed","detail":"ready for 4 rows, 0.0% null; 0 of 4 rows moved from version 1"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries; for 1,000 candidates on the sample''s busiest key it visits 0 events and holds 8 bytes"},{"gate":"store","result":"not checked","detail":"no store"},{"gate":"model test","result":"passed","detail":"the test of \"ranker\" exited 0: fine","output":"fine\n"}]');
INSERT INTO "f3l_history" VALUES(20,NULL,NULL,'model','ci',1793707620.0,'{"name":"pinned","features":["c@1","c@2"],"test":null,"timeout":600.0,"pins":[1,2]}',NULL,'[]');
INSERT INTO "f3l_history" VALUES(21,'a',2,'submitted','ci',1793707680.0,NULL,3,'[]');
INSERT INTO "f3l_history" VALUES(22,'b',2,'submitted','ci',1793707680.0,NULL,3,'[]');
INSERT INTO "f3l_history" VALUES(23,'b',2,'trial','ci',1793707800.0,'at 0% of units',3,'[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"passed","detail":"ready for 4 rows, 0.0% null; 0 of 4 rows moved from version 1"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries; for 1,000 candidates on the sample''s busiest key it visits 0 events and holds 8 bytes"},{"gate":"store","result":"passed","detail":"it has what this reads of \"ads\""},{"gate":"model test","result":"not needed","detail":"no model follows it"}]');
INSERT INTO "f3l_history" VALUES(24,'a',2,'trial','ci',1793707800.0,'at 0% of units',3,'[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"passed","detail":"ready for 4 rows, 0.0% null; 0 of 4 rows moved from version 1"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries; for 1,000 candidates on the sample''s busiest key it visits 0 events and holds 8 bytes"},{"gate":"store","result":"passed","detail":"it has what this reads of \"ads\""},{"gate":"model test","result":"passed","detail":"the test of \"ranker\" exited 0: fine","output":"fine\n"}]');
INSERT INTO "f3l_history" VALUES(25,'a',2,'trial','ci',1793707860.0,'at 5% of units: a canary',3,'[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"passed","detail":"ready for 4 rows, 0.0% null; 0 of 4 rows moved from version 1"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries; for 1,000 candidates on the sample''s busiest key it visits 0 events and holds 8 bytes"},{"gate":"store","result":"passed","detail":"it has what this reads of \"ads\""},{"gate":"model test","result":"passed","detail":"the test of \"ranker\" exited 0: fine","output":"fine\n"}]');
INSERT INTO "f3l_history" VALUES(26,'b',2,'trial','ci',1793707860.0,'at 5% of units: a canary',3,'[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"passed","detail":"ready for 4 rows, 0.0% null; 0 of 4 rows moved from version 1"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries; for 1,000 candidates on the sample''s busiest key it visits 0 events and holds 8 bytes"},{"gate":"store","result":"passed","detail":"it has what this reads of \"ads\""},{"gate":"model test","result":"not needed","detail":"no model follows it"}]');
INSERT INTO "f3l_history" VALUES(27,'e',2,'submitted','ci',1793707920.0,NULL,4,'[]');
INSERT INTO "f3l_history" VALUES(28,'f',2,'submitted','ci',1793707920.0,NULL,4,'[]');
INSERT INTO "f3l_history" VALUES(29,'e',2,'trial','ci',1793708040.0,'at 0% of units',4,'[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"not checked","detail":"no sample"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries"},{"gate":"store","result":"not checked","detail":"no store"},{"gate":"model test","result":"not needed","detail":"no model follows it"}]');
INSERT INTO "f3l_history" VALUES(30,'f',2,'trial','ci',1793708040.0,'at 0% of units',4,'[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"not checked","detail":"no sample"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries"},{"gate":"store","result":"not checked","detail":"no store"},{"gate":"model test","result":"not needed","detail":"no model follows it"}]');
INSERT INTO "f3l_history" VALUES(31,'f',2,'ended','ci',1793708100.0,'worse',4,'[]');
INSERT INTO "f3l_history" VALUES(32,NULL,NULL,'model','ci',1793708160.0,'{"name":"untested","features":["e"],"test":null,"timeout":600.0,"pins":null}',NULL,'[]');
INSERT INTO "f3l_history" VALUES(33,'e',2,'submitted','ci',1793708220.0,'at 50% of units',4,'[]');
INSERT INTO "f3l_history" VALUES(34,'e',2,'waiting','ci',1793708340.0,'model test: needs approval: the model "untested" reads it, and has no test',4,'[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"not checked","detail":"no sample"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries"},{"gate":"store","result":"not checked","detail":"no store"},{"gate":"model test","result":"needs approval","detail":"the model \"untested\" reads it, and has no test"}]');
INSERT INTO "f3l_history" VALUES(35,'g',2,'submitted','ci',1793708400.0,NULL,5,'[]');
INSERT INTO "f3l_history" VALUES(36,'h',1,'submitted','ci',1793708400.0,NULL,5,'[]');
CREATE TABLE f3l_jobs (
	feature TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	release BIGINT NOT NULL, 
	state TEXT NOT NULL, 
	tested BOOLEAN NOT NULL, 
	since DOUBLE NOT NULL, 
	lease TEXT, 
	lease_ends DOUBLE NOT NULL, 
	checks TEXT NOT NULL, 
	basis TEXT NOT NULL, 
	approved TEXT NOT NULL, 
	PRIMARY KEY (feature)
);
INSERT INTO "f3l_jobs" VALUES('e',2,4,'waiting',0,1793708220.0,NULL,1793708295.0,'[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"not checked","detail":"no sample"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries"},{"gate":"store","result":"not checked","detail":"no store"},{"gate":"model test","result":"needs approval","detail":"the model \"untested\" reads it, and has no test"}]','0a2e33ccd0fccc0afe2f132ed4476a5a','[]');
INSERT INTO "f3l_jobs" VALUES('g',2,5,'queued',0,1793708400.0,NULL,0.0,'[]','','[]');
INSERT INTO "f3l_jobs" VALUES('h',1,5,'queued',0,1793708400.0,NULL,0.0,'[]','','[]');
CREATE TABLE f3l_live (
	feature TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	PRIMARY KEY (feature)
);
INSERT INTO "f3l_live" VALUES('a',1);
INSERT INTO "f3l_live" VALUES('b',1);
INSERT INTO "f3l_live" VALUES('e',1);
INSERT INTO "f3l_live" VALUES('f',1);
INSERT INTO "f3l_live" VALUES('g',1);
INSERT INTO "f3l_live" VALUES('d',2);
INSERT INTO "f3l_live" VALUES('c',2);
CREATE TABLE f3l_model_columns (
	model TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	trained INTEGER, 
	PRIMARY KEY (model, position)
);
INSERT INTO "f3l_model_columns" VALUES('ranker',0,'a',1);
INSERT INTO "f3l_model_columns" VALUES('ranker',1,'c',1);
INSERT INTO "f3l_model_columns" VALUES('pinned',0,'c@1',NULL);
INSERT INTO "f3l_model_columns" VALUES('pinned',1,'c@2',NULL);
CREATE TABLE f3l_model_inputs (
	model TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	feature TEXT NOT NULL, 
	pin INTEGER, 
	PRIMARY KEY (model, position)
);
INSERT INTO "f3l_model_inputs" VALUES('ranker',0,'a',NULL);
INSERT INTO "f3l_model_inputs" VALUES('ranker',1,'c',NULL);
INSERT INTO "f3l_model_inputs" VALUES('pinned',0,'c',1);
INSERT INTO "f3l_model_inputs" VALUES('pinned',1,'c',2);
INSERT INTO "f3l_model_inputs" VALUES('untested',0,'e',NULL);
CREATE TABLE f3l_models (
	name TEXT NOT NULL, 
	test TEXT, 
	timeout DOUBLE NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "f3l_models" VALUES('ranker','["echo","fine"]',600.0);
INSERT INTO "f3l_models" VALUES('pinned',NULL,600.0);
INSERT INTO "f3l_models" VALUES('untested',NULL,600.0);
CREATE TABLE f3l_registry (
	schema_version INTEGER NOT NULL, 
	stamp TEXT NOT NULL, 
	policy TEXT NOT NULL, 
	PRIMARY KEY (schema_version)
);
INSERT INTO "f3l_registry" VALUES(2,'456aa1a8df5aa0f0','{}');
CREATE TABLE f3l_release_terms (
	release BIGINT NOT NULL, 
	together BOOLEAN NOT NULL, 
	share DOUBLE, 
	PRIMARY KEY (release)
);
INSERT INTO "f3l_release_terms" VALUES(2,1,NULL);
INSERT INTO "f3l_release_terms" VALUES(3,1,0.0);
INSERT INTO "f3l_release_terms" VALUES(4,0,0.0);
INSERT INTO "f3l_release_terms" VALUES(5,1,0.1);
CREATE TABLE f3l_releases (
	id INTEGER NOT NULL, 
	who TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	reason TEXT, 
	has_sample BOOLEAN NOT NULL, 
	functions TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "f3l_releases" VALUES(1,'ci',1793707200.0,'first',0,'[]');
INSERT INTO "f3l_releases" VALUES(2,'ci',1793707440.0,NULL,1,'["<terms>"]');
INSERT INTO "f3l_releases" VALUES(3,'ci',1793707680.0,NULL,1,'["<terms>"]');
INSERT INTO "f3l_releases" VALUES(4,'ci',1793707920.0,NULL,0,'["<terms>"]');
INSERT INTO "f3l_releases" VALUES(5,'ci',1793708400.0,NULL,1,'["<terms>"]');
CREATE TABLE f3l_samples (
	release BIGINT NOT NULL, 
	number INTEGER NOT NULL, 
	header TEXT NOT NULL, 
	data BLOB, 
	PRIMARY KEY (release, number)
);
INSERT INTO "f3l_samples" VALUES(3,0,'{"source":null,"rows":4,"column":"request time","type":"time"}',X'FFFFFFFF880000001000000000000A000C000600050008000A000000000104000C000000080008000000040008000000040000000100000014000000100014000800060007000C0000001000100000000000010A100000002000000004000000000000000600000076616C756573000008000C0006000800080000000000030004000000030000005554430000000000FFFFFFFFA000000014000000000000000C0018000600050008000C000C000000000304001C0000002000000000000000000000000C001E001000040008000C000C00000050000000240000001800000004000000000000000000000000000600080007000600000000000001020000000000000000000000000000000000000000000000000000001F00000000000000000000000100000004000000000000000000000000000000200000000000000028B52FFD20207500004000800FE73187E4180100030B1700FFFFFFFF00000000');
INSERT INTO "f3l_samples" VALUES(3,1,'{"source":"ads","rows":4,"column":"ts","type":"time"}',X'FFFFFFFF880000001000000000000A000C000600050008000A000000000104000C000000080008000000040008000000040000000100000014000000100014000800060007000C0000001000100000000000010A100000002000000004000000000000000600000076616C756573000008000C0006000800080000000000030004000000030000005554430000000000FFFFFFFFA000000014000000000000000C0018000600050008000C000C000000000304001C0000003800000000000000000000000C001E001000040008000C000C00000050000000240000001800000004000000000000000000000000000600080007000600000000000001020000000000000000000000000000000000000000000000000000003100000000000000000000000100000004000000000000000000000000000000200000000000000028B52FFD20200101000080C0559D38E41800802233749BE318008084104BFEE2180080C0559D38E41800000000000000FFFFFFFF00000000');
INSERT INTO "f3l_samples" VALUES(3,2,'{"source":"ads","rows":4,"column":"user_id","type":"int"}',X'FFFFFFFF800000001000000000000A000C000600050008000A000000000104000C000000080008000000040008000000040000000100000014000000100014000800060007000C00000010001000000000000102100000002000000004000000000000000600000076616C756573000008000C000800070008000000000000014000000000000000FFFFFFFFA000000014000000000000000C0018000600050008000C000C000000000304001C0000002800000000000000000000000C001E001000040008000C000C00000050000000240000001800000004000000000000000000000000000600080007000600000000000001020000000000000000000000000000000000000000000000000000002600000000000000000000000100000004000000000000000000000000000000200000000000000028B52FFD2020AD00007001000100010002000000000000000354020003010000FFFFFFFF00000000');
INSERT INTO "f3l_samples" VALUES(3,3,'{"source":null,"rows":4,"column":"request.user_id","type":"int"}',X'FFFFFFFF800000001000000000000A000C000600050008000A000000000104000C000000080008000000040008000000040000000100000014000000100014000800060007000C00000010001000000000000102100000002000000004000000000000000600000076616C756573000008000C000800070008000000000000014000000000000000FFFFFFFFA000000014000000000000000C0018000600050008000C000C000000000304001C0000002800000000000000000000000C001E001000040008000C000C00000050000000240000001800000004000000000000000000000000000600080007000600000000000001020000000000000000000000000000000000000000000000000000002600000000000000000000000100000004000000000000000000000000000000200000000000000028B52FFD2020AD00007001000200030001000000000000000354020003010000FFFFFFFF00000000');
INSERT INTO "f3l_samples" VALUES(3,4,'{"source":null,"rows":4,"column":" user_id","type":"as given"}',X'FFFFFFFF800000001000000000000A000C000600050008000A000000000104000C000000080008000000040008000000040000000100000014000000100014000800060007000C00000010001000000000000102100000002000000004000000000000000600000076616C756573000008000C000800070008000000000000014000000000000000FFFFFFFFA000000014000000000000000C0018000600050008000C000C000000000304001C0000002800000000000000000000000C001E001000040008000C000C00000050000000240000001800000004000000000000000000000000000600080007000600000000000001020000000000000000000000000000000000000000000000000000002600000000000000000000000100000004000000000000000000000000000000200000000000000028B52FFD2020AD00007001000200030001000000000000000354020003010000FFFFFFFF00000000');
INSERT INTO "f3l_samples" VALUES(3,5,'{"source":null,"rows":4,"column":" ad_id","type":"as given"}',X'FFFFFFFF800000001000000000000A000C000600050008000A000000000104000C000000080008000000040008000000040000000100000014000000100014000800060007000C00000010001000000000000102100000002000000004000000000000000600000076616C756573000008000C000800070008000000000000014000000000000000FFFFFFFFA000000014000000000000000C0018000600050008000C000C000000000304001C0000002800000000000000000000000C001E001000040008000C000C00000050000000240000001800000004000000000000000000000000000600080007000600000000000001020000000000000000000000000000000000000000000000000000002600000000000000000000000100000004000000000000000000000000000000200000000000000028B52FFD2020AD00007007000700070009000000000000000354020003010000FFFFFFFF00000000');
INSERT INTO "f3l_samples" VALUES(3,6,'{"source":null,"rows":4,"column":" at","type":"as given"}',X'FFFFFFFF780000001000000000000A000C000600050008000A000000000104000C000000080008000000040008000000040000000100000014000000100014000800060007000C0000001000100000000000010A100000002000000004000000000000000600000076616C756573000000000600080006000600000000000300FFFFFFFFA000000014000000000000000C0018000600050008000C000C000000000304001C0000002000000000000000000000000C001E001000040008000C000C00000050000000240000001800000004000000000000000000000000000600080007000600000000000001020000000000000000000000000000000000000000000000000000001F00000000000000000000000100000004000000000000000000000000000000200000000000000028B52FFD20207500004000800FE73187E4180100030B1700FFFFFFFF00000000');
INSERT INTO "f3l_samples" VALUES(5,0,'{"source":null,"rows":4,"column":"request time","type":"time"}',X'FFFFFFFF880000001000000000000A000C000600050008000A000000000104000C000000080008000000040008000000040000000100000014000000100014000800060007000C0000001000100000000000010A100000002000000004000000000000000600000076616C756573000008000C0006000800080000000000030004000000030000005554430000000000FFFFFFFFA000000014000000000000000C0018000600050008000C000C000000000304001C0000002000000000000000000000000C001E001000040008000C000C00000050000000240000001800000004000000000000000000000000000600080007000600000000000001020000000000000000000000000000000000000000000000000000001F00000000000000000000000100000004000000000000000000000000000000200000000000000028B52FFD20207500004000800FE73187E4180100030B1700FFFFFFFF00000000');
INSERT INTO "f3l_samples" VALUES(5,1,'{"source":"ads","rows":4,"column":"ts","type":"time"}',X'FFFFFFFF880000001000000000000A000C000600050008000A000000000104000C000000080008000000040008000000040000000100000014000000100014000800060007000C0000001000100000000000010A100000002000000004000000000000000600000076616C756573000008000C0006000800080000000000030004000000030000005554430000000000FFFFFFFFA000000014000000000000000C0018000600050008000C000C000000000304001C0000003800000000000000000000000C001E001000040008000C000C00000050000000240000001800000004000000000000000000000000000600080007000600000000000001020000000000000000000000000000000000000000000000000000003100000000000000000000000100000004000000000000000000000000000000200000000000000028B52FFD20200101000080C0559D38E41800802233749BE318008084104BFEE2180080C0559D38E41800000000000000FFFFFFFF00000000');
INSERT INTO "f3l_samples" VALUES(5,2,'{"source":"ads","rows":4,"column":"user_id","type":"int"}',X'FFFFFFFF800000001000000000000A000C000600050008000A000000000104000C000000080008000000040008000000040000000100000014000000100014000800060007000C00000010001000000000000102100000002000000004000000000000000600000076616C756573000008000C000800070008000000000000014000000000000000FFFFFFFFA000000014000000000000000C0018000600050008000C000C000000000304001C0000002800000000000000000000000C001E001000040008000C000C00000050000000240000001800000004000000000000000000000000000600080007000600000000000001020000000000000000000000000000000000000000000000000000002600000000000000000000000100000004000000000000000000000000000000200000000000000028B52FFD2020AD00007001000100010002000000000000000354020003010000FFFFFFFF00000000');
INSERT INTO "f3l_samples" VALUES(5,3,'{"source":null,"rows":4,"column":"request.user_id","type":"int"}',X'FFFFFFFF800000001000000000000A000C000600050008000A000000000104000C000000080008000000040008000000040000000100000014000000100014000800060007000C00000010001000000000000102100000002000000004000000000000000600000076616C756573000008000C000800070008000000000000014000000000000000FFFFFFFFA000000014000000000000000C0018000600050008000C000C000000000304001C0000002800000000000000000000000C001E001000040008000C000C00000050000000240000001800000004000000000000000000000000000600080007000600000000000001020000000000000000000000000000000000000000000000000000002600000000000000000000000100000004000000000000000000000000000000200000000000000028B52FFD2020AD00007001000200030001000000000000000354020003010000FFFFFFFF00000000');
CREATE TABLE f3l_shipped (
	feature TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	release BIGINT NOT NULL, 
	previous INTEGER, 
	held BOOLEAN NOT NULL, 
	PRIMARY KEY (feature, version)
);
INSERT INTO "f3l_shipped" VALUES('a',1,1,NULL,0);
INSERT INTO "f3l_shipped" VALUES('b',1,1,NULL,0);
INSERT INTO "f3l_shipped" VALUES('c',1,1,NULL,0);
INSERT INTO "f3l_shipped" VALUES('d',1,1,NULL,0);
INSERT INTO "f3l_shipped" VALUES('e',1,1,NULL,0);
INSERT INTO "f3l_shipped" VALUES('f',1,1,NULL,0);
INSERT INTO "f3l_shipped" VALUES('g',1,1,NULL,0);
INSERT INTO "f3l_shipped" VALUES('d',2,2,1,0);
INSERT INTO "f3l_shipped" VALUES('c',2,2,1,0);
CREATE TABLE f3l_tags (
	input TEXT NOT NULL, 
	tag TEXT NOT NULL, 
	PRIMARY KEY (input, tag)
);
CREATE TABLE f3l_trial_holds (
	feature TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	PRIMARY KEY (feature, version)
);
INSERT INTO "f3l_trial_holds" VALUES('f',2);
CREATE TABLE f3l_trial_verdicts (
	feature TEXT NOT NULL, 
	basis TEXT NOT NULL, 
	checks TEXT NOT NULL, 
	goal DOUBLE NOT NULL, 
	PRIMARY KEY (feature)
);
INSERT INTO "f3l_trial_verdicts" VALUES('a','5be6600457f5b7f46142edadd8eec55b','[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"passed","detail":"ready for 4 rows, 0.0% null; 0 of 4 rows moved from version 1"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries; for 1,000 candidates on the sample''s busiest key it visits 0 events and holds 8 bytes"},{"gate":"store","result":"passed","detail":"it has what this reads of \"ads\""},{"gate":"model test","result":"passed","detail":"the test of \"ranker\" exited 0: fine","output":"fine\n"}]',0.05);
INSERT INTO "f3l_trial_verdicts" VALUES('b','929fcde682ff54fbfdfa766f9c669704','[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"passed","detail":"ready for 4 rows, 0.0% null; 0 of 4 rows moved from version 1"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries; for 1,000 candidates on the sample''s busiest key it visits 0 events and holds 8 bytes"},{"gate":"store","result":"passed","detail":"it has what this reads of \"ads\""},{"gate":"model test","result":"not needed","detail":"no model follows it"}]',0.05);
INSERT INTO "f3l_trial_verdicts" VALUES('e','929fcde682ff54fbfdfa766f9c669704','[{"gate":"soundness","result":"passed"},{"gate":"policy","result":"passed"},{"gate":"replay","result":"not checked","detail":"no sample"},{"gate":"cost","result":"passed","detail":"it adds 0 nodes and 0 passes over events; its cost is constant in a store that keeps summaries"},{"gate":"store","result":"not checked","detail":"no store"},{"gate":"model test","result":"not needed","detail":"no model follows it"}]',0.5);
CREATE TABLE f3l_trials (
	feature TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	release BIGINT NOT NULL, 
	share DOUBLE NOT NULL, 
	PRIMARY KEY (feature)
);
INSERT INTO "f3l_trials" VALUES('a',2,3,0.05);
INSERT INTO "f3l_trials" VALUES('b',2,3,0.05);
INSERT INTO "f3l_trials" VALUES('e',2,4,0.0);
CREATE TABLE f3l_usage (
	kind TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	uses INTEGER NOT NULL, 
	PRIMARY KEY (kind, "key")
);
INSERT INTO "f3l_usage" VALUES('node','791a95ba3a874dba973ce06fddb2ba00',7);
INSERT INTO "f3l_usage" VALUES('node','6cbd962fc87f83021ac6c916f1ed1b45',7);
INSERT INTO "f3l_usage" VALUES('node','1b886be57798eebe96859ff0f2a1064d',5);
INSERT INTO "f3l_usage" VALUES('node','d388c8f251b76b567888657c0580c23a',5);
INSERT INTO "f3l_usage" VALUES('pass','6cbd962fc87f83021ac6c916f1ed1b45+0',7);
INSERT INTO "f3l_usage" VALUES('input','[false,"ads","ts","time"]',7);
INSERT INTO "f3l_usage" VALUES('input','[false,"ads","user_id","int"]',7);
INSERT INTO "f3l_usage" VALUES('input','[true,"request","user_id","int"]',7);
INSERT INTO "f3l_usage" VALUES('node','2e92f53e20c8bfa5c30674a42345324d',2);
INSERT INTO "f3l_usage" VALUES('node','eb0d222bfdcea67ed3127a77e45ddaab',2);
CREATE TABLE f3l_versions (
	feature TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	notes TEXT NOT NULL, 
	type TEXT NOT NULL, 
	per_candidate BOOLEAN NOT NULL, 
	footprint TEXT NOT NULL, 
	config TEXT NOT NULL, 
	PRIMARY KEY (feature, version)
);
INSERT INTO "f3l_versions" VALUES('a',1,'d388c8f251b76b567888657c0580c23a','{}','int',0,'{"nodes":["791a95ba3a874dba973ce06fddb2ba00","6cbd962fc87f83021ac6c916f1ed1b45","1b886be57798eebe96859ff0f2a1064d","d388c8f251b76b567888657c0580c23a"],"passes":["6cbd962fc87f83021ac6c916f1ed1b45+0"],"inputs":[[false,"ads","ts","time"],[false,"ads","user_id","int"],[true,"request","user_id","int"]]}','{"format":1,"name":"a","id":"d388c8f251b76b567888657c0580c23a","type":"int","nodes":[
{"id":"791a95ba3a874dba973ce06fddb2ba00","op":"field","type":"int","params":{"scope":"request","name":"user_id","type":"int"}},
{"id":"6cbd962fc87f83021ac6c916f1ed1b45","op":"source","type":"events","params":{"name":"ads","keys":["user_id"],"at":"ts","at_type":"time","arrived":null,"arrived_type":null},"inputs":["791a95ba3a874dba973ce06fddb2ba00"]},
{"id":"1b886be57798eebe96859ff0f2a1064d","op":".window","type":"events","params":{"length":86400000000000,"offset":0},"inputs":["6cbd962fc87f83021ac6c916f1ed1b45"]},
{"id":"d388c8f251b76b567888657c0580c23a","op":".count","type":"int","inputs":["1b886be57798eebe96859ff0f2a1064d"]}]}');
INSERT INTO "f3l_versions" VALUES('b',1,'d388c8f251b76b567888657c0580c23a','{}','int',0,'{"nodes":["791a95ba3a874dba973ce06fddb2ba00","6cbd962fc87f83021ac6c916f1ed1b45","1b886be57798eebe96859ff0f2a1064d","d388c8f251b76b567888657c0580c23a"],"passes":["6cbd962fc87f83021ac6c916f1ed1b45+0"],"inputs":[[false,"ads","ts","time"],[false,"ads","user_id","int"],[true,"request","user_id","int"]]}','{"format":1,"name":"b","id":"d388c8f251b76b567888657c0580c23a","type":"int","nodes":[
{"id":"791a95ba3a874dba973ce06fddb2ba00","op":"field","type":"int","params":{"scope":"request","name":"user_id","type":"int"}},
{"id":"6cbd962fc87f83021ac6c916f1ed1b45","op":"source","type":"events","params":{"name":"ads","keys":["user_id"],"at":"ts","at_type":"time","arrived":null,"arrived_type":null},"inputs":["791a95ba3a874dba973ce06fddb2ba00"]},
{"id":"1b886be57798eebe96859ff0f2a1064d","op":".window","type":"events","params":{"length":86400000000000,"offset":0},"inputs":["6cbd962fc87f83021ac6c916f1ed1b45"]},
{"id":"d388c8f251b76b567888657c0580c23a","op":".count","type":"int","inputs":["1b886be57798eebe96859ff0f2a1064d"]}]}');
INSERT INTO "f3l_versions" VALUES('c',1,'d388c8f251b76b567888657c0580c23a','{}','int',0,'{"nodes":["791a95ba3a874dba973ce06fddb2ba00","6cbd962fc87f83021ac6c916f1ed1b45","1b886be57798eebe96859ff0f2a1064d","d388c8f251b76b567888657c0580c23a"],"passes":["6cbd962fc87f83021ac6c916f1ed1b45+0"],"inputs":[[false,"ads","ts","time"],[false,"ads","user_id","int"],[true,"request","user_id","int"]]}','{"format":1,"name":"c","id":"d388c8f251b76b567888657c0580c23a","type":"int","nodes":[
{"id":"791a95ba3a874dba973ce06fddb2ba00","op":"field","type":"int","params":{"scope":"request","name":"user_id","type":"int"}},
{"id":"6cbd962fc87f83021ac6c916f1ed1b45","op":"source","type":"events","params":{"name":"ads","keys":["user_id"],"at":"ts","at_type":"time","arrived":null,"arrived_type":null},"inputs":["791a95ba3a874dba973ce06fddb2ba00"]},
{"id":"1b886be57798eebe96859ff0f2a1064d","op":".window","type":"events","params":{"length":86400000000000,"offset":0},"inputs":["6cbd962fc87f83021ac6c916f1ed1b45"]},
{"id":"d388c8f251b76b567888657c0580c23a","op":".count","type":"int","inputs":["1b886be57798eebe96859ff0f2a1064d"]}]}');
INSERT INTO "f3l_versions" VALUES('d',1,'d388c8f251b76b567888657c0580c23a','{}','int',0,'{"nodes":["791a95ba3a874dba973ce06fddb2ba00","6cbd962fc87f83021ac6c916f1ed1b45","1b886be57798eebe96859ff0f2a1064d","d388c8f251b76b567888657c0580c23a"],"passes":["6cbd962fc87f83021ac6c916f1ed1b45+0"],"inputs":[[false,"ads","ts","time"],[false,"ads","user_id","int"],[true,"request","user_id","int"]]}','{"format":1,"name":"d","id":"d388c8f251b76b567888657c0580c23a","type":"int","nodes":[
{"id":"791a95ba3a874dba973ce06fddb2ba00","op":"field","type":"int","params":{"scope":"request","name":"user_id","type":"int"}},
{"id":"6cbd962fc87f83021ac6c916f1ed1b45","op":"source","type":"events","params":{"name":"ads","keys":["user_id"],"at":"ts","at_type":"time","arrived":null,"arrived_type":null},"inputs":["791a95ba3a874dba973ce06fddb2ba00"]},
{"id":"1b886be57798eebe96859ff0f2a1064d","op":".window","type":"events","params":{"length":86400000000000,"offset":0},"inputs":["6cbd962fc87f83021ac6c916f1ed1b45"]},
{"id":"d388c8f251b76b567888657c0580c23a","op":".count","type":"int","inputs":["1b886be57798eebe96859ff0f2a1064d"]}]}');
INSERT INTO "f3l_versions" VALUES('e',1,'d388c8f251b76b567888657c0580c23a','{}','int',0,'{"nodes":["791a95ba3a874dba973ce06fddb2ba00","6cbd962fc87f83021ac6c916f1ed1b45","1b886be57798eebe96859ff0f2a1064d","d388c8f251b76b567888657c0580c23a"],"passes":["6cbd962fc87f83021ac6c916f1ed1b45+0"],"inputs":[[false,"ads","ts","time"],[false,"ads","user_id","int"],[true,"request","user_id","int"]]}','{"format":1,"name":"e","id":"d388c8f251b76b567888657c0580c23a","type":"int","nodes":[
{"id":"791a95ba3a874dba973ce06fddb2ba00","op":"field","type":"int","params":{"scope":"request","name":"user_id","type":"int"}},
{"id":"6cbd962fc87f83021ac6c916f1ed1b45","op":"source","type":"events","params":{"name":"ads","keys":["user_id"],"at":"ts","at_type":"time","arrived":null,"arrived_type":null},"inputs":["791a95ba3a874dba973ce06fddb2ba00"]},
{"id":"1b886be57798eebe96859ff0f2a1064d","op":".window","type":"events","params":{"length":86400000000000,"offset":0},"inputs":["6cbd962fc87f83021ac6c916f1ed1b45"]},
{"id":"d388c8f251b76b567888657c0580c23a","op":".count","type":"int","inputs":["1b886be57798eebe96859ff0f2a1064d"]}]}');
INSERT INTO "f3l_versions" VALUES('f',1,'d388c8f251b76b567888657c0580c23a','{}','int',0,'{"nodes":["791a95ba3a874dba973ce06fddb2ba00","6cbd962fc87f83021ac6c916f1ed1b45","1b886be57798eebe96859ff0f2a1064d","d388c8f251b76b567888657c0580c23a"],"passes":["6cbd962fc87f83021ac6c916f1ed1b45+0"],"inputs":[[false,"ads","ts","time"],[false,"ads","user_id","int"],[true,"request","user_id","int"]]}','{"format":1,"name":"f","id":"d388c8f251b76b567888657c0580c23a","type":"int","nodes":[
{"id":"791a95ba3a874dba973ce06fddb2ba00","op":"field","type":"int","params":{"scope":"request","name":"user_id","type":"int"}},
{"id":"6cbd962fc87f83021ac6c916f1ed1b45","op":"source","type":"events","params":{"name":"ads","keys":["user_id"],"at":"ts","at_type":"time","arrived":null,"arrived_type":null},"inputs":["791a95ba3a874dba973ce06fddb2ba00"]},
{"id":"1b886be57798eebe96859ff0f2a1064d","op":".window","type":"events","params":{"length":86400000000000,"offset":0},"inputs":["6cbd962fc87f83021ac6c916f1ed1b45"]},
{"id":"d388c8f251b76b567888657c0580c23a","op":".count","type":"int","inputs":["1b886be57798eebe96859ff0f2a1064d"]}]}');
INSERT INTO "f3l_versions" VALUES('g',1,'d388c8f251b76b567888657c0580c23a','{}','int',0,'{"nodes":["791a95ba3a874dba973ce06fddb2ba00","6cbd962fc87f83021ac6c916f1ed1b45","1b886be57798eebe96859ff0f2a1064d","d388c8f251b76b567888657c0580c23a"],"passes":["6cbd962fc87f83021ac6c916f1ed1b45+0"],"inputs":[[false,"ads","ts","time"],[false,"ads","user_id","int"],[true,"request","user_id","int"]]}','{"format":1,"name":"g","id":"d388c8f251b76b567888657c0580c23a","type":"int","nodes":[
{"id":"791a95ba3a874dba973ce06fddb2ba00","op":"field","type":"int","params":{"scope":"request","name":"user_id","type":"int"}},
{"id":"6cbd962fc87f83021ac6c916f1ed1b45","op":"source","type":"events","params":{"name":"ads","keys":["user_id"],"at":"ts","at_type":"time","arrived":null,"arrived_type":null},"inputs":["791a95ba3a874dba973ce06fddb2ba00"]},
{"id":"1b886be57798eebe96859ff0f2a1064d","op":".window","type":"events","params":{"length":86400000000000,"offset":0},"inputs":["6cbd962fc87f83021ac6c916f1ed1b45"]},
{"id":"d388c8f251b76b567888657c0580c23a","op":".count","type":"int","inputs":["1b886be57798eebe96859ff0f2a1064d"]}]}');
INSERT INTO "f3l_versions" VALUES('c',2,'eb0d222bfdcea67ed3127a77e45ddaab','{}','int',0,'{"nodes":["791a95ba3a874dba973ce06fddb2ba00","6cbd962fc87f83021ac6c916f1ed1b45","2e92f53e20c8bfa5c30674a42345324d","eb0d222bfdcea67ed3127a77e45ddaab"],"passes":["6cbd962fc87f83021ac6c916f1ed1b45+0"],"inputs":[[false,"ads","ts","time"],[false,"ads","user_id","int"],[true,"request","user_id","int"]]}','{"format":1,"name":"c","id":"eb0d222bfdcea67ed3127a77e45ddaab","type":"int","nodes":[
{"id":"791a95ba3a874dba973ce06fddb2ba00","op":"field","type":"int","params":{"scope":"request","name":"user_id","type":"int"}},
{"id":"6cbd962fc87f83021ac6c916f1ed1b45","op":"source","type":"events","params":{"name":"ads","keys":["user_id"],"at":"ts","at_type":"time","arrived":null,"arrived_type":null},"inputs":["791a95ba3a874dba973ce06fddb2ba00"]},
{"id":"2e92f53e20c8bfa5c30674a42345324d","op":".window","type":"events","params":{"length":172800000000000,"offset":0},"inputs":["6cbd962fc87f83021ac6c916f1ed1b45"]},
{"id":"eb0d222bfdcea67ed3127a77e45ddaab","op":".count","type":"int","inputs":["2e92f53e20c8bfa5c30674a42345324d"]}]}');
INSERT INTO "f3l_versions" VALUES('d',2,'eb0d222bfdcea67ed3127a77e45ddaab','{}','int',0,'{"nodes":["791a95ba3a874dba973ce06fddb2ba00","6cbd962fc87f83021ac6c916f1ed1b45","2e92f53e20c8bfa5c30674a42345324d","eb0d222bfdcea67ed3127a77e45ddaab"],"passes":["6cbd962fc87f83021ac6c916f1ed1b45+0"],"inputs":[[false,"ads","ts","time"],[false,"ads","user_id","int"],[true,"request","user_id","int"]]}','{"format":1,"name":"d","id":"eb0d222bfdcea67ed3127a77e45ddaab","type":"int","nodes":[
{"id":"791a95ba3a874dba973ce06fddb2ba00","op":"field","type":"int","params":{"scope":"request","name":"user_id","type":"int"}},
{"id":"6cbd962fc87f83021ac6c916f1ed1b45","op":"source","type":"events","params":{"name":"ads","keys":["user_id"],"at":"ts","at_type":"time","arrived":null,"arrived_type":null},"inputs":["791a95ba3a874dba973ce06fddb2ba00"]},
{"id":"2e92f53e20c8bfa5c30674a42345324d","op":".window","type":"events","params":{"length":172800000000000,"offset":0},"inputs":["6cbd962fc87f83021ac6c916f1ed1b45"]},
{"id":"eb0d222bfdcea67ed3127a77e45ddaab","op":".count","type":"int","inputs":["2e92f53e20c8bfa5c30674a42345324d"]}]}');
INSERT INTO "f3l_versions" VALUES('a',2,'eb0d222bfdcea67ed3127a77e45ddaab','{}','int',0,'{"nodes":["791a95ba3a874dba973ce06fddb2ba00","6cbd962fc87f83021ac6c916f1ed1b45","2e92f53e20c8bfa5c30674a42345324d","eb0d222bfdcea67ed3127a77e45ddaab"],"passes":["6cbd962fc87f83021ac6c916f1ed1b45+0"],"inputs":[[false,"ads","ts","time"],[false,"ads","user_id","int"],[true,"request","user_id","int"]]}','{"format":1,"name":"a","id":"eb0d222bfdcea67ed3127a77e45ddaab","type":"int","nodes":[
{"id":"791a95ba3a874dba973ce06fddb2ba00","op":"field","type":"int","params":{"scope":"request","name":"user_id","type":"int"}},
{"id":"6cbd962fc87f83021ac6c916f1ed1b45","op":"source","type":"events","params":{"name":"ads","keys":["user_id"],"at":"ts","at_type":"time","arrived":null,"arrived_type":null},"inputs":["791a95ba3a874dba973ce06fddb2ba00"]},
{"id":"2e92f53e20c8bfa5c30674a42345324d","op":".window","type":"events","params":{"length":172800000000000,"offset":0},"inputs":["6cbd962fc87f83021ac6c916f1ed1b45"]},
{"id":"eb0d222bfdcea67ed3127a77e45ddaab","op":".count","type":"int","inputs":["2e92f53e20c8bfa5c30674a42345324d"]}]}');
INSERT INTO "f3l_versions" VALUES('b',2,'eb0d222bfdcea67ed3127a77e45ddaab','{}','int',0,'{"nodes":["791a95ba3a874dba973ce06fddb2ba00","6cbd962fc87f83021ac6c916f1ed1b45","2e92f53e20c8bfa5c30674a42345324d","eb0d222bfdcea67ed3127a77e45ddaab"],"passes":["6cbd962fc87f83021ac6c916f1ed1b45+0"],"inputs":[[false,"ads","ts","time"],[false,"ads","user_id","int"],[true,"request","user_id","int"]]}','{"format":1,"name":"b","id":"eb0d222bfdcea67ed3127a77e45ddaab","type":"int","nodes":[
{"id":"791a95ba3a874dba973ce06fddb2ba00","op":"field","type":"int","params":{"scope":"request","name":"user_id","type":"int"}},
{"id":"6cbd962fc87f83021ac6c916f1ed1b45","op":"source","type":"events","params":{"name":"ads","keys":["user_id"],"at":"ts","at_type":"time","arrived":null,"arrived_type":null},"inputs":["791a95ba3a874dba973ce06fddb2ba00"]},
{"id":"2e92f53e20c8bfa5c30674a42345324d","op":".window","type":"events","params":{"length":172800000000000,"offset":0},"inputs":["6cbd962fc87f83021ac6c916f1ed1b45"]},
{"id":"eb0d222bfdcea67ed3127a77e45ddaab","op":".count","type":"int","inputs":["2e92f53e20c8bfa5c30674a42345324d"]}]}');
INSERT INTO "f3l_versions" VALUES('e',2,'eb0d222bfdcea67ed3127a77e45ddaab','{}','int',0,'{"nodes":["791a95ba3a874dba973ce06fddb2ba00","6cbd962fc87f83021ac6c916f1ed1b45","2e92f53e20c8bfa5c30674a42345324d","eb0d222bfdcea67ed3127a77e45ddaab"],"passes":["6cbd962fc87f83021ac6c916f1ed1b45+0"],"inputs":[[false,"ads","ts","time"],[false,"ads","user_id","int"],[true,"request","user_id","int"]]}','{"format":1,"name":"e","id":"eb0d222bfdcea67ed3127a77e45ddaab","type":"int","nodes":[
{"id":"791a95ba3a874dba973ce06fddb2ba00","op":"field","type":"int","params":{"scope":"request","name":"user_id","type":"int"}},
{"id":"6cbd962fc87f83021ac6c916f1ed1b45","op":"source","type":"events","params":{"name":"ads","keys":["user_id"],"at":"ts","at_type":"time","arrived":null,"arrived_type":null},"inputs":["791a95ba3a874dba973ce06fddb2ba00"]},
{"id":"2e92f53e20c8bfa5c30674a42345324d","op":".window","type":"events","params":{"length":172800000000000,"offset":0},"inputs":["6cbd962fc87f83021ac6c916f1ed1b45"]},
{"id":"eb0d222bfdcea67ed3127a77e45ddaab","op":".count","type":"int","inputs":["2e92f53e20c8bfa5c30674a42345324d"]}]}');
INSERT INTO "f3l_versions" VALUES('f',2,'eb0d222bfdcea67ed3127a77e45ddaab','{}','int',0,'{"nodes":["791a95ba3a874dba973ce06fddb2ba00","6cbd962fc87f83021ac6c916f1ed1b45","2e92f53e20c8bfa5c30674a42345324d","eb0d222bfdcea67ed3127a77e45ddaab"],"passes":["6cbd962fc87f83021ac6c916f1ed1b45+0"],"inputs":[[false,"ads","ts","time"],[false,"ads","user_id","int"],[true,"request","user_id","int"]]}','{"format":1,"name":"f","id":"eb0d222bfdcea67ed3127a77e45ddaab","type":"int","nodes":[
{"id":"791a95ba3a874dba973ce06fddb2ba00","op":"field","type":"int","params":{"scope":"request","name":"user_id","type":"int"}},
{"id":"6cbd962fc87f83021ac6c916f1ed1b45","op":"source","type":"events","params":{"name":"ads","keys":["user_id"],"at":"ts","at_type":"time","arrived":null,"arrived_type":null},"inputs":["791a95ba3a874dba973ce06fddb2ba00"]},
{"id":"2e92f53e20c8bfa5c30674a42345324d","op":".window","type":"events","params":{"length":172800000000000,"offset":0},"inputs":["6cbd962fc87f83021ac6c916f1ed1b45"]},
{"id":"eb0d222bfdcea67ed3127a77e45ddaab","op":".count","type":"int","inputs":["2e92f53e20c8bfa5c30674a42345324d"]}]}');
INSERT INTO "f3l_versions" VALUES('g',2,'eb0d222bfdcea67ed3127a77e45ddaab','{}','int',0,'{"nodes":["791a95ba3a874dba973ce06fddb2ba00","6cbd962fc87f83021ac6c916f1ed1b45","2e92f53e20c8bfa5c30674a42345324d","eb0d222bfdcea67ed3127a77e45ddaab"],"passes":["6cbd962fc87f83021ac6c916f1ed1b45+0"],"inputs":[[false,"ads","ts","time"],[false,"ads","user_id","int"],[true,"request","user_id","int"]]}','{"format":1,"name":"g","id":"eb0d222bfdcea67ed3127a77e45ddaab","type":"int","nodes":[
{"id":"791a95ba3a874dba973ce06fddb2ba00","op":"field","type":"int","params":{"scope":"request","name":"user_id","type":"int"}},
{"id":"6cbd962fc87f83021ac6c916f1ed1b45","op":"source","type":"events","params":{"name":"ads","keys":["user_id"],"at":"ts","at_type":"time","arrived":null,"arrived_type":null},"inputs":["791a95ba3a874dba973ce06fddb2ba00"]},
{"id":"2e92f53e20c8bfa5c30674a42345324d","op":".window","type":"events","params":{"length":172800000000000,"offset":0},"inputs":["6cbd962fc87f83021ac6c916f1ed1b45"]},
{"id":"eb0d222bfdcea67ed3127a77e45ddaab","op":".count","type":"int","inputs":["2e92f53e20c8bfa5c30674a42345324d"]}]}');
INSERT INTO "f3l_versions" VALUES('h',1,'eb0d222bfdcea67ed3127a77e45ddaab','{}','int',0,'{"nodes":["791a95ba3a874dba973ce06fddb2ba00","6cbd962fc87f83021ac6c916f1ed1b45","2e92f53e20c8bfa5c30674a42345324d","eb0d222bfdcea67ed3127a77e45ddaab"],"passes":["6cbd962fc87f83021ac6c916f1ed1b45+0"],"inputs":[[false,"ads","ts","time"],[false,"ads","user_id","int"],[true,"request","user_id","int"]]}','{"format":1,"name":"h","id":"eb0d222bfdcea67ed3127a77e45ddaab","type":"int","nodes":[
{"id":"791a95ba3a874dba973ce06fddb2ba00","op":"field","type":"int","params":{"scope":"request","name":"user_id","type":"int"}},
{"id":"6cbd962fc87f83021ac6c916f1ed1b45","op":"source","type":"events","params":{"name":"ads","keys":["user_id"],"at":"ts","at_type":"time","arrived":null,"arrived_type":null},"inputs":["791a95ba3a874dba973ce06fddb2ba00"]},
{"id":"2e92f53e20c8bfa5c30674a42345324d","op":".window","type":"events","params":{"length":172800000000000,"offset":0},"inputs":["6cbd962fc87f83021ac6c916f1ed1b45"]},
{"id":"eb0d222bfdcea67ed3127a77e45ddaab","op":".count","type":"int","inputs":["2e92f53e20c8bfa5c30674a42345324d"]}]}');
CREATE INDEX f3l_shipped_by_release ON f3l_shipped (release);
CREATE INDEX f3l_history_by_feature ON f3l_history (feature, number);
CREATE INDEX f3l_jobs_in_order ON f3l_jobs (state, tested, since, feature);
CREATE INDEX f3l_jobs_by_release ON f3l_jobs (release);
CREATE INDEX f3l_jobs_by_lease ON f3l_jobs (lease);
CREATE INDEX f3l_model_inputs_by_feature ON f3l_model_inputs (feature);
COMMIT;
